"""The default method for intensity and colour: a few complete answers, and one score."""
