"""`all`: every test that a model and its data support, as one study."""
