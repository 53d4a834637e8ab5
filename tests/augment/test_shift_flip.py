import jax
import numpy as np
import pytest

from mixmatch_jax.augment import ShiftFlip


@pytest.mark.parametrize(("border", "mode"), [("reflect", "reflect"), ("zero", "constant")])
@pytest.mark.parametrize("shape", [(6, 9), (3, 2)])
def test_it_equals_padding_cropping_and_flipping(rng, border, mode, shape):
    images, augmentation = rng.integers(1, 256, (40, *shape, 3), np.uint8), ShiftFlip(4, True, border)
    moves = augmentation.draw(jax.random.key(0), len(images))
    moved = jax.jit(augmentation.apply)(images, moves)
    for image, (down, right), flip, actual in zip(images, *jax.device_get(moves), moved, strict=True):
        crop = np.pad(image, ((4, 4), (4, 4), (0, 0)), mode)[4 + down :, 4 + right :][: shape[0], : shape[1]]
        np.testing.assert_array_equal(actual, crop[:, ::-1] if flip else crop)


def test_every_shift_occurs_and_half_are_flipped():
    moves = ShiftFlip(4).draw(jax.random.key(0), 4000)
    assert np.unique(moves.shifts, axis=0).tolist() == [[y, x] for y in range(-4, 5) for x in range(-4, 5)]
    assert moves.flips.mean() == pytest.approx(0.5, abs=0.03)
    assert not ShiftFlip(4, flip=False).draw(jax.random.key(0), 4000).flips.any()
