"""The napari plugin. It only presents what the library does."""
