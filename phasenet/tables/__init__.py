"""Users' tables: the one reader, what it gives, and the writer of results."""
