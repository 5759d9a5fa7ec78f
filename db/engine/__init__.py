"""Finding, opening and migrating a database."""
