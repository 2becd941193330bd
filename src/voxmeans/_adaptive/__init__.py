"""The adaptive method: class model, shading, blur and spatial prior."""
