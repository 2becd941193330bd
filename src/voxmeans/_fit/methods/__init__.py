"""From a problem to a model, one file a method."""
