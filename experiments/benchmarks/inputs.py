"""Made-up data that both sides of a benchmark get. It imports neither side's libraries."""

import io
import os
from pathlib import Path

import numpy as np
from PIL import Image

Shape = tuple[int, int, int]


def images(count: int, shape: Shape, classes: int = 10) -> tuple[np.ndarray, np.ndarray]:
    return np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8), np.arange(count) % classes


def image_folder(count: int, size: tuple[int, int], suffix: str) -> Path:
    """Writes class folders of one picture, with about as much detail as a photograph, in this race's scratch folder."""
    root = Path(os.environ["MIXMATCH_CACHE"], f"images-{os.getpid()}")
    picture = Image.fromarray(images(1, (size[1] // 8, size[0] // 8, 3))[0][0]).resize(size, Image.Resampling.BICUBIC)
    picture.save(buffer := io.BytesIO(), Image.registered_extensions()[suffix])
    for number in range(count):
        (root / str(number % 10)).mkdir(parents=True, exist_ok=True)
        (root / str(number % 10) / f"{number}{suffix}").write_bytes(buffer.getvalue())
    return root


def table(rows: int, columns: int = 50) -> tuple[np.ndarray, np.ndarray]:
    """Returns float32 features, which scikit-learn is fastest on, and a number that depends on them."""
    features = np.random.default_rng(0).standard_normal((rows, columns), np.float32)
    return features, features[:, 0] * features[:, 1] + features[:, 2:6].sum(1)
