import numpy as np
import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def small_blocks(monkeypatch):
    """Cut even a small image into many blocks, along every axis."""
    from voxmeans._engine import boxes, volume

    def block_shape(self, size, *_):
        return boxes.block_shape(self.shape, min(size, max(self.size // 11, 1)), (40, 40, 1))

    return lambda: monkeypatch.setattr(volume.Volume, "block_shape", block_shape)
