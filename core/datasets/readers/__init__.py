"""A reader for each format that `worldlab data add` takes."""
