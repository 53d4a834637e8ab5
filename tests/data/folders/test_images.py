import struct
import zlib

import numpy as np
import pytest
from etils import epath
from PIL import Image

from mixmatch_jax import UserError
from mixmatch_jax.data.folders.images import read_image, typical_shape
from tests.pictures import WAYS, picture, save


@pytest.mark.parametrize("name", WAYS)
def test_a_picture_reads_alike_however_it_was_saved(tmp_path, name):
    original = picture(0, size=(60, 40)).convert("L" if "grey" in name else "RGB")
    expected = read_image(epath.Path(save(original, tmp_path / "plain.png")), (16, 16, 3))
    image, options = WAYS[name](original)
    actual = read_image(epath.Path(save(image, tmp_path / name, **options)), (16, 16, 3))
    assert np.abs(actual.astype(int) - expected).mean() < 2


def test_what_is_transparent_is_white(tmp_path):
    hidden = Image.new("RGBA", (8, 8), (10, 200, 30, 0))
    assert (read_image(epath.Path(save(hidden, tmp_path / "a.png")), (4, 4, 3)) == 255).all()


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    data = bytearray(save(picture(0), tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(UserError, match=r"huge\.png is over the limit of 178,956,970 pixels"):
        read_image(epath.Path(tmp_path / "huge.png"), (8, 8, 3))


@pytest.mark.parametrize(
    ("sizes", "shape"),
    [([(28, 28)], (28, 28)), ([(70, 50)], (50, 70)), ([(400, 100)], (32, 128)), ([(400, 300), (300, 400)], (64, 64))],
)
def test_the_shape_follows_the_images(tmp_path, sizes, shape):
    paths = [epath.Path(save(picture(0, size=size), tmp_path / f"{size}.png")) for size in sizes]
    assert typical_shape(paths, 64) == (*shape, 3)
