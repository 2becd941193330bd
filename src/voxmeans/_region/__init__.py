"""The part of an image that is data: padding, and a specimen's outline."""
