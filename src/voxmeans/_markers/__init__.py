"""Classes from a few painted strokes."""
