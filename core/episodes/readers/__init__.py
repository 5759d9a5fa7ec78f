"""A reader for each format of episodes. Each gives recordings, and its guess at their roles."""
