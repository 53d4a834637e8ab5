"""Augmentation that runs on the device, inside the compiled step."""

from mixmatch_jax.augment.rand_augment import Distortions, RandAugment
from mixmatch_jax.augment.shift_flip import Moves, ShiftFlip

__all__ = ["Distortions", "Moves", "RandAugment", "ShiftFlip"]
