"""The database, and the journal that stands before it."""
