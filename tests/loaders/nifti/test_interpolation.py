import numpy as np
import pytest
from scipy.ndimage import gaussian_filter, map_coordinates

from auditor_plugins.loaders.nifti.interpolation import gaussian_blur, trilinear

SHAPES = [(7, 5, 9), (6, 1, 2), (1, 1, 1)]


@pytest.mark.parametrize("shape", SHAPES)
def test_values_between_and_beyond_the_voxels_are_scipys(shape):
    random = np.random.default_rng(0)
    volume, where = random.random((*shape, 2), np.float32), random.uniform(-2, 10, (3, 500))
    where[:, :100] = where[:, :100].round()
    expected = [map_coordinates(volume[..., at], where, order=1, mode="nearest") for at in (0, 1)]
    where = where.astype(np.float32)
    np.testing.assert_allclose(trilinear(volume, where).T, expected, atol=1e-5)
    np.testing.assert_allclose(trilinear(volume[..., 0], where), expected[0], atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_blur_is_scipys(shape):
    volume, sigmas = np.random.default_rng(0).random(shape, np.float32), np.array([0.8, 2, 1.3])
    expected = gaussian_filter(volume, sigmas, mode="nearest")
    np.testing.assert_allclose(gaussian_blur(volume, sigmas), expected, atol=1e-6)
