"""Image folders and a tiny DINOv2, made up on the spot."""

import json

import numpy as np
import safetensors.numpy
from etils import epath
from PIL import Image

from mixmatch_jax.data.folders.listing import list_images
from mixmatch_jax.data.reading import Reading

COLORS = {"red": (200, 40, 40), "green": (40, 200, 40), "blue": (40, 40, 200)}
TINY_DINOV2 = dict(model_type="dinov2", hidden_size=16, num_hidden_layers=2, num_attention_heads=2, mlp_ratio=2)
TINY_DINOV2 |= dict(patch_size=4, image_size=20, layer_norm_eps=1e-6)


def picture(seed, color="red", size=(24, 24)):
    """Smooth blotches about a colour."""
    blotches = np.random.RandomState(seed).randint(-40, 40, (4, 4, 3)) + COLORS[color]
    return Image.fromarray(np.uint8(blotches)).resize(size, Image.Resampling.BICUBIC)


def save(image, path, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, **options)
    return path


def write_folder(root, names=tuple(COLORS), labeled=2, unlabeled=6, test=4):
    seeds = iter(range(10_000))
    for name, color in zip(names, COLORS, strict=False):
        for folder, count in {f"train/{name}": labeled, "unlabeled": unlabeled, f"test/{name}": test}.items():
            for _, seed in zip(range(count), seeds, strict=False):
                save(picture(seed, color), root / folder / f"{seed}.png")
    return root


def write_tiny_dinov2(folder):
    """Random weights in the files and under the names of facebook/dinov2-small."""
    shapes = {"embeddings.cls_token": (1, 1, 16), "embeddings.position_embeddings": (1, 26, 16)}
    layers = {"embeddings.patch_embeddings.projection": (16, 3, 4, 4), "layernorm": (16,)}
    for block in ("encoder.layer.0", "encoder.layer.1"):
        parts = ("attention.query", "attention.key", "attention.value", "output.dense")
        layers |= {f"{block}.attention.{part}": (16, 16) for part in parts}
        layers |= {f"{block}.mlp.fc1": (32, 16), f"{block}.mlp.fc2": (16, 32)}
        layers |= {f"{block}.norm{n}": (16,) for n in "12"}
        shapes |= {f"{block}.layer_scale{n}.lambda1": (16,) for n in "12"}
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    generator = np.random.RandomState(0)
    weights = {name: np.float32(generator.normal(0, 0.4, shape)) for name, shape in shapes.items()}
    folder.mkdir(parents=True, exist_ok=True)
    safetensors.numpy.save_file(weights, folder / "model.safetensors", {"format": "pt"})
    (folder / "config.json").write_text(json.dumps(TINY_DINOV2))
    return folder


def _sideways(image):
    exif = Image.Exif()
    exif[0x0112] = 6
    return image.rotate(90, expand=True), dict(exif=exif, quality=95)


def _deep(white, dtype):
    return lambda image: (Image.fromarray((np.asarray(image, float) * white / 255).astype(dtype)), {})


# Each turns a picture into what is saved under that name, with the options for saving it.
WAYS = {
    "photo.JPG": lambda image: (image, dict(quality=95)),
    "large.jpeg": lambda image: (image.resize((image.width * 9, image.height * 9)), dict(quality=95)),
    "rotated.jpg": _sideways,
    "cmyk.jpg": lambda image: (image.convert("CMYK"), dict(quality=95)),
    "cmyk.tiff": lambda image: (image.convert("CMYK"), {}),
    "palette.gif": lambda image: (image.quantize(), {}),
    "palette.png": lambda image: (image.quantize(), {}),
    "alpha.PNG": lambda image: (image.convert("RGBA"), {}),
    "写真 é.webp": lambda image: (image, dict(lossless=True)),
    "bitmap.bmp": lambda image: (image, {}),
    "really a png.jpg": lambda image: (image, dict(format="png")),
    "grey.png": lambda image: (image, {}),
    "grey alpha.png": lambda image: (image.convert("LA"), {}),
    "grey 16 bits.png": _deep(65535, np.uint16),
    "grey 12 bits.tif": _deep(4095, np.uint16),
    "grey float.tif": _deep(1, np.float32),
}


def touch(root, *names):
    """Listing a folder opens no image, so empty files serve."""
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


def listed(root, *names, labels=None, **reading):
    """Returns the labels of the training and test images, by name."""
    touch(root, *names)
    if labels:
        (root / "Labels.csv").write_bytes(labels.encode() if isinstance(labels, str) else labels)
    listing = list_images(epath.Path(root), Reading(**reading))
    return dict(listing.train), dict(listing.test)
