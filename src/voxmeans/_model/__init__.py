"""`Model`, its file, and how it labels blocks."""
