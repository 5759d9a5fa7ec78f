"""`worldlab.track`: calls fill a buffer, which goes to a spool on disk, and on to the database."""
