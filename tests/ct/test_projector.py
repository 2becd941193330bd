import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from skimage.transform import iradon

from voxmeans import ct

DISCS = ct.phantoms.Discs([(0.05, -0.02, 0.25, 1.0), (0.1, 0.1, 0.06, 1.0), (-0.1, 0, 0.04, -1.0)])


def beams(angles, center=None, width=128):
    return {
        "parallel": ct.ParallelBeam(angles, center, 1 / width),
        "fan": ct.FanBeam(angles, 1.5, 3, center, 2 / width),
    }


@given(
    st.sampled_from(["parallel", "fan"]),
    st.integers(2, 40),
    st.integers(2, 50),
    st.floats(0.3, 3),
    st.integers(0, 99),
)
def test_back_projection_is_the_exact_adjoint(kind, size, width, zoom, seed):
    rng = np.random.default_rng(seed)
    geometry = beams(rng.uniform(-360, 360, 9), rng.uniform(0, width - 1), width)[kind]
    image, sinogram = rng.normal(size=(size, size)), rng.normal(size=(9, width))
    forward = ct.project(image, geometry, width=width, voxel_size=zoom / size)
    back = ct.back_project(sinogram, geometry, size=size, voxel_size=zoom / size)
    scale = np.linalg.norm(forward) * np.linalg.norm(sinogram)
    assert abs((forward * sinogram).sum() - (image * back).sum()) <= 1e-5 * scale


@pytest.mark.parametrize("kind", ["parallel", "fan"])
@pytest.mark.parametrize("size", [64, 128, 300])
def test_projections_agree_with_the_analytic_ones(kind, size):
    geometry = beams(np.arange(0, 360, 7.3), 60.2)[kind]
    image = DISCS.image(4 * size).reshape(size, 4, size, 4).mean(axis=(1, 3))
    exact = DISCS.sinogram(geometry, 128)
    found = ct.project(image, geometry, width=128, voxel_size=1 / size)
    assert np.abs(found - exact).mean() < 0.015 * exact.mean()


def test_fbp_agrees_with_scikit_image():
    geometry = ct.ParallelBeam(np.arange(180), pixel_size=1 / 129)
    sinogram = DISCS.sinogram(geometry, 129)
    for name in ("ramp", "shepp-logan", "hann"):
        ours = ct.reconstruct(sinogram, geometry, filter_name=name)
        theirs = 129 * iradon(sinogram.T, geometry.angles_deg, filter_name=name)
        assert np.abs(ours - theirs)[10:-10, 10:-10].mean() < 0.004


def test_a_stack_is_its_slices_for_any_number_of_workers(rng):
    geometry, stack = beams(np.arange(0, 360, 2), 31.5, 64)["fan"], rng.random((180, 13, 64))
    for method in ("fbp", "lbp"):
        alone = [
            ct.reconstruct(row, geometry, method=method, workers=1) for row in stack.swapaxes(0, 1)
        ]
        one, three = (ct.reconstruct(stack, geometry, method=method, workers=n) for n in (1, 3))
        assert np.array_equal(one, three)
        np.testing.assert_allclose(one, alone, atol=1e-4 * one.max())


def test_lbp_is_the_mean_of_the_rays_through_a_pixel():
    image = ct.reconstruct(
        np.full((9, 32), 3.0), beams(np.arange(9) * 20, 15.5, 32)["parallel"], method="lbp"
    )
    assert image[image > 0] == pytest.approx(3, 1e-4)
