"""Smoothing and spatial priors."""
