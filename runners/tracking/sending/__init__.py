"""From a script to the database: its buffer, its spool, and the threads that deliver them."""
