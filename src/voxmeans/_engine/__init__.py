"""Boxes, runners, arrays of every kind, volumes and samples."""
