"""Class tables, intervals, objects, morphometry and comparisons."""
