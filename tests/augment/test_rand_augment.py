import jax
import numpy as np
import pytest
from scipy.stats import chisquare

from experiments.benchmarks import pillow_augment as pillow
from mixmatch_jax.augment import RandAugment, geometry
from mixmatch_jax.augment.rand_augment import OPERATIONS, _distort

STRENGTHS = np.float32([0.0137, 0.2713, 0.5291, 0.7719, 0.9973])


def pictures(rng, shape):
    """Noise, a dim image with few levels, and a flat one."""
    return np.uint8([rng.integers(0, 256, shape), rng.integers(40, 70, shape), np.full(shape, 90)])


@pytest.mark.parametrize("name", pillow.OPERATIONS)
@pytest.mark.parametrize("shape", [(32, 27, 3), pytest.param((8, 9, 1), marks=pytest.mark.slow)])
def test_each_operation_is_pillows(name, shape, rng):
    operation = jax.jit(OPERATIONS[name].__call__)
    for pixels in pictures(rng, shape):
        for strength in STRENGTHS:
            expected = np.reshape(pillow.OPERATIONS[name](pillow.as_image(pixels), float(strength)), shape)
            gap = np.abs(operation(np.float32(pixels), strength) - expected)
            if name == "rotate" or name.startswith("shear"):  # Pillow finds a pixel's source in fixed point.
                assert gap.any(-1).mean() < 0.005
            else:  # Some releases of Pillow round to a level, and others truncate.
                assert gap.max() <= 1


def test_cutout_is_pillows(rng):
    pixels = pictures(rng, (32, 27, 3))[0]
    for down, right, share in rng.random((20, 3)):
        painted = jax.jit(geometry.cut_out)(np.float32(pixels), np.array([down, right]), share)
        np.testing.assert_array_equal(painted, pillow.cut_out(pillow.as_image(pixels), down, right, share))


def test_draws_are_uniform():
    drawn = RandAugment(cutout=0.5).draw(jax.random.key(0), 4000)
    assert list(OPERATIONS) == list(pillow.OPERATIONS)
    assert chisquare(np.bincount(drawn.choices.ravel(), minlength=len(OPERATIONS))).pvalue > 0.01
    assert drawn.choices.max() == len(OPERATIONS) - 1
    np.testing.assert_allclose(np.quantile(drawn.box_sizes, [0, 0.5, 1]), [0, 0.25, 0.5], atol=0.02)


def test_a_batch_gets_its_drawn_operations_in_order_and_keeps_its_units(rng):
    pixels, augment = rng.integers(0, 256, (24, 12, 10, 3), np.uint8), RandAugment(black=-1, white=1)
    drawn = jax.device_get(augment.draw(jax.random.key(1), len(pixels)))
    levels = (jax.jit(augment.apply)(pixels / 127.5 - 1, drawn) + 1) * 127.5
    operations, agreement = [jax.jit(operation.__call__) for operation in OPERATIONS.values()], []
    for found, image, choices, strengths, center, size in zip(levels, np.float32(pixels), *drawn, strict=True):
        for choice, strength in zip(choices, strengths, strict=True):
            image = operations[choice](image, strength)
        agreement.append(np.mean(np.abs(found - geometry.cut_out(image, center, size)) < 1.01))
    assert min(agreement) > 0.97


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(12, 10, 3), (2, 1, 5)])
def test_an_accelerators_way_gives_the_same_levels(shape, rng):
    pixels, augment = np.float32(rng.integers(0, 256, (64, *shape))), RandAugment()
    drawn = augment.draw(jax.random.key(0), len(pixels))
    levels = jax.jit(augment.apply)(pixels, drawn)
    assert np.isin(levels, np.arange(256)).all()
    assert np.mean(jax.jit(jax.vmap(_distort))((pixels, drawn)) == levels) > 0.995
