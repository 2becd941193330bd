"""A result as a table, a picture or a page. The modules load separately, to start fast."""
