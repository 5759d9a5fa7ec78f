"""From a study file to the identity and provenance of its runs."""
