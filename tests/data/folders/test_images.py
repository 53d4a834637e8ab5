import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from mixmatch_jax import UserError
from mixmatch_jax.data import open_source
from mixmatch_jax.data.folders.images import read_images, refuse_other_units, shape_and_ranges
from tests.pictures import WAYS, picture, save


def read_image(path, shape, ranges=None):
    (read,) = read_images([str(path)], shape, ranges or {})
    if isinstance(read, UserError):
        raise read
    return read.pixels


def write_deep(root, name, arrays):
    for n, array in enumerate(arrays):
        (folder := root / f"class{n % 2}").mkdir(exist_ok=True)
        encode = imagecodecs.png_encode if name == "png" else imagecodecs.tiff_encode
        options = {"photometric": "rgb"} if name == "tif" and array.ndim == 3 else {}
        (folder / f"{n}.{name}").write_bytes(encode(array, **options))
    return open_source(str(root))


@pytest.mark.parametrize("name", WAYS)
def test_a_picture_reads_alike_however_it_was_saved(tmp_path, name):
    original = picture(0, size=(60, 40)).convert("L" if "grey" in name else "RGB")
    expected = read_image(save(original, tmp_path / "plain.png"), (16, 16, 3))
    image, options = WAYS[name](original)
    actual = read_image(save(image, tmp_path / name, **options), (16, 16, 3))
    assert np.abs(actual.astype(int) - expected).mean() < 2


@pytest.mark.parametrize("ink", [0, 128, 255])
def test_ink_on_a_transparent_ground_shows(tmp_path, ink):
    drawing = Image.fromarray(np.dstack([np.full((8, 8, 3), ink, np.uint8), np.eye(8, dtype=np.uint8) * 255]))
    pixels = read_image(save(drawing, tmp_path / "a.png"), (8, 8, 1))[..., 0]
    np.testing.assert_array_equal(pixels, np.where(np.eye(8), ink, 0 if ink == 255 else 255))


@pytest.mark.parametrize("colors", [(), (3,)])
@pytest.mark.parametrize(
    ("name", "dtype", "low", "high"),
    [
        ("tif", np.int16, -1000, 3000),
        ("tif", np.float32, -2, 3),
        ("tif", np.float64, 1e-5, 2e-5),
        ("tif", np.uint16, 30_000, 30_255),
        ("png", np.uint16, 0, 255),
        ("png", np.uint16, 100, 4000),
    ],
)
def test_deep_images_keep_their_content(tmp_path, rng, name, dtype, low, high, colors):
    levels = rng.integers(0, 256, (2, 40, 40, *colors))
    levels[1] //= 4  # They share one scale, so this one stays dark.
    read = write_deep(tmp_path, name, (low + levels * (high - low) / 255).round(12).astype(dtype)).x_train
    assert np.abs(read.astype(int) - levels.reshape(2, 40, 40, -1)).max() <= 1


@pytest.mark.parametrize("no_data", [-9999, -200, np.finfo(np.float32).min, np.nan])
def test_a_no_data_value_does_not_set_the_scale(tmp_path, rng, no_data):
    levels = rng.integers(0, 256, (2, 40, 40))
    levels[0, :20] = 0
    dataset = write_deep(tmp_path, "tif", np.float32(np.where(levels, levels, no_data)))
    assert np.abs(dataset.x_train[..., 0] - levels).max() <= 1
    assert np.isnan(no_data) or f"{no_data:g} are taken for no data" in dataset.notes[0]


def test_a_deep_image_in_other_units_is_refused(tmp_path, rng):
    path = save(Image.fromarray(rng.uniform(0, 255, (8, 8)).astype(np.float32)), tmp_path / "a.tif")
    good = save(Image.fromarray(rng.random((8, 8), np.float32)), tmp_path / "b.tif")
    files = list(read_images(map(str, [path, good, good]), (8, 8, 1), {"F": (0, 1, 0.5)}))
    refuse_other_units(files)  # One in three may just be bright.
    with pytest.raises(UserError, match="training values from 0 to 1"):
        refuse_other_units(files[:1])


def test_training_images_in_mixed_units_and_a_fourth_band_are_refused(tmp_path, rng):
    with pytest.raises(UserError, match="same units"):
        write_deep(tmp_path, "tif", np.float32(rng.random((5, 30, 30)) * np.c_[[1, 1, 1, 1, 255]][..., None]))
    tifffile.imwrite(tmp_path / "a.tif", rng.integers(0, 4000, (8, 8, 4), np.uint16))
    with pytest.raises(UserError, match="4 bands"):
        read_image(tmp_path / "a.tif", (8, 8, 3))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_tiff_is_turned_upright(tmp_path, orientation, dtype):
    stored = picture(0, size=(32, 16))
    tifffile.imwrite(tmp_path / "a.tif", np.asarray(stored, dtype), extratags=[(274, "H", 1, orientation)])
    stored.getexif()[274] = orientation
    upright, (shape, *_) = np.asarray(ImageOps.exif_transpose(stored)), shape_and_ranges([f"{tmp_path}/a.tif"], 64)
    assert shape == upright.shape
    np.testing.assert_array_equal(read_image(tmp_path / "a.tif", shape, {"I": (0, 255)}), upright)


def test_an_oversized_image_is_refused_from_its_header(tmp_path):
    data = bytearray(save(picture(0), tmp_path / "huge.png").read_bytes())
    data[16:24] = struct.pack(">II", 100_000, 100_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(UserError, match=r"huge\.png is over the limit of 178,956,970 pixels"):
        read_image(tmp_path / "huge.png", (8, 8, 3))


@pytest.mark.parametrize(
    ("sizes", "shape"),
    [([(28, 28)], (28, 28)), ([(70, 50)], (50, 70)), ([(400, 100)], (32, 128)), ([(400, 300), (300, 400)], (64, 64))],
)
def test_the_shape_follows_the_images(tmp_path, sizes, shape):
    paths = [str(save(picture(0, size=size), tmp_path / f"{size}.png")) for size in sizes]
    assert shape_and_ranges(paths, 64)[0] == (*shape, 3)


def test_a_sideways_jpeg_is_measured_upright(tmp_path):
    image, options = WAYS["rotated.jpg"](picture(0, size=(16, 32)))
    assert shape_and_ranges([str(save(image, tmp_path / "a.jpg", **options))], 64)[0] == (32, 16, 3)
