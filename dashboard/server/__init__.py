"""Starting Streamlit. It puts this folder first on sys.path, so little lives here."""
