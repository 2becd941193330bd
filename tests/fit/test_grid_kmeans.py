import pytest
import skimage

import voxmeans


def test_a_rare_phase_keeps_its_own_centre(rng):
    image = rng.normal(160, 10, (300, 300))
    image[100:130, 100:130] -= 60
    model = voxmeans.fit(image, 2, method="grid")
    assert model.centers.ravel() == pytest.approx([100, 160], abs=2)
    assert (model.predict(image) == 1).mean() == pytest.approx(0.01, abs=0.002)


@pytest.mark.parametrize("k", [1, 2, 8, 40])
@pytest.mark.parametrize("features", ["intensity", "histogram"])
def test_a_photograph_is_quantised_nearly_as_well_as_by_kmeans(k, features):
    picture = skimage.data.astronaut()[::2, ::2]
    grid, plain = (
        voxmeans.fit(picture, k, method=m, features=features) for m in ("grid", "kmeans")
    )
    assert grid.n_clusters == k
    assert grid.inertia <= 1.06 * plain.inertia


def test_the_objective_is_the_covered_weight_over_the_size_of_a_box(rng):
    image = rng.normal(rng.choice([50, 150], (100, 100)), 1)
    grid = voxmeans.fit(image, 2, method="grid", grid_size=20).grid
    assert grid.objective == pytest.approx(image.size / 20, 0.01)


@pytest.mark.parametrize("grid_size", [20, "gpi"])
def test_the_grid_size_can_be_given_or_chosen_by_the_index(rng, grid_size):
    image = rng.choice([50, 120, 200], (80, 80)) + rng.normal(0, 3, (80, 80))
    model = voxmeans.fit(image, 3, method="grid", grid_size=grid_size)
    assert model.centers.ravel() == pytest.approx([50, 120, 200], abs=0.5)
    if grid_size == 20:
        assert (model.grid.size, model.grid.objective) == pytest.approx((20, 6400 / 20), 0.01)
