"""From an image and options to a model."""
