"""Class tables, intervals and comparisons."""
