"""Streamlit's own command, without its lookups of this machine's addresses.

It makes them, from a service on the internet, whenever a page of another site tries to connect.
"""

from streamlit import net_util
from streamlit.web import cli

if __name__ == "__main__":
    net_util.get_external_ip = net_util.get_internal_ip = lambda: None  # type: ignore[assignment]
    cli.main(prog_name="streamlit")
