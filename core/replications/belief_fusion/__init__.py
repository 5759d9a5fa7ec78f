"""`fusion` of two beliefs about the spring."""
