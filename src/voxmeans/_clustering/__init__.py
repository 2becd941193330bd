"""Clustering of weighted points, with no notion of an image."""
