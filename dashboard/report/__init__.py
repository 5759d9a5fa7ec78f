"""`worldlab report`: a study as one folder of tables, figures, a page and a manifest."""
