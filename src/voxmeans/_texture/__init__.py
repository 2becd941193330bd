"""Textures: filter energies on a grid of cells, the window that shows them, and their classes."""
