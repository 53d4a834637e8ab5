"""DINOv2's published weights, in the transformers library's files, from the Hugging Face hub or a folder."""

import dataclasses
import importlib.util
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
from etils import epath

from mixmatch_jax.errors import UserError
from mixmatch_jax.models.vision_transformer import VisionTransformer
from mixmatch_jax.support.checksums import checksum
from mixmatch_jax.support.storage import as_path, is_remote, make_folder, write_atomically

_FILES = ("model.safetensors", "config.json")  # In this order, a folder with the second is whole.
_REVISIONS = {  # So that a name always means the same weights.
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "facebook/dinov2-base": "f9e44c814b77203eaa57a6bdbbd535f21ede1415",
    "facebook/dinov2-large": "47b73eefe95e8d44ec3623f8890bd894b6ea2d6c",
}
_FROM_SCRATCH = "To train without pretrained weights, use the preset scratch: mixmatch train scratch --data ..."


@dataclasses.dataclass(frozen=True)
class Backbone:
    """A transformer with its weights, and the files that they came from."""

    model: VisionTransformer
    params: dict[str, Any]
    folder: epath.Path
    checksum: str

    @classmethod
    def load(cls, source: epath.PathLike, image_shape: Sequence[int], image_size: int) -> "Backbone":
        """The model sees images in the proportions of `image_shape`, at about `image_size` squared pixels."""
        if not all(map(importlib.util.find_spec, ("huggingface_hub", "safetensors"))):
            raise UserError(f'In the mixmatch_jax folder, run: pip install ".[pretrained]"\n{_FROM_SCRATCH}')
        import safetensors.numpy

        if len(image_shape) != 3 or image_shape[2] not in (1, 3):
            cure = "For vectors, use the preset embeddings." if len(image_shape) == 1 else _FROM_SCRATCH
            raise UserError(f"DINOv2 takes grey or RGB images, not examples of shape {image_shape}. {cure}")
        folder = _fetch(str(source))
        try:
            contents, settings = ((folder / name).read_bytes() for name in _FILES)
            model = _architecture(json.loads(settings), image_shape, image_size)
            params = _as_params(safetensors.numpy.load(contents), model)
        except (FileNotFoundError, KeyError, ValueError, safetensors.SafetensorError) as error:
            raise UserError(
                f"{source} does not hold DINOv2 small, base or large as {' and '.join(_FILES)} ({error})."
            ) from None
        return cls(model, params, folder, _checksum(contents, settings))

    @classmethod
    def load_copy(
        cls, folder: epath.Path, expected: str | None, image_shape: Sequence[int], image_size: int
    ) -> "Backbone":
        """Loads a run's own copy, which must have the checksum that the run recorded, if it did."""
        backbone = cls.load(folder, image_shape, image_size)
        if expected not in (None, backbone.checksum):
            raise UserError(
                f"{folder} is damaged: it fails its checksum. Delete it, and run the training command again."
            )
        return backbone

    def copy_to(self, folder: epath.Path) -> None:
        """Gives a run its own copy, unless it has one."""
        if not (folder / _FILES[-1]).exists():
            make_folder(folder)
            for name in _FILES:
                write_atomically(folder / name, (self.folder / name).read_bytes())


def checksum_in(source: epath.PathLike) -> str | None:
    """Returns `Backbone.checksum` for a folder of weights, or None if `source` is no such folder."""
    paths = [as_path(source) / name for name in _FILES]
    return (
        _checksum(*(path.read_bytes() for path in paths)) if source and all(path.exists() for path in paths) else None
    )


def _checksum(*files: bytes) -> str:
    return checksum("".join(map(checksum, files)).encode())


def _fetch(source: str) -> epath.Path:
    import huggingface_hub

    if is_remote(source) or as_path(source).is_dir():
        return as_path(source)
    repository, _, revision = source.partition("@")
    pinned = revision or _REVISIONS.get(repository)
    try:
        paths = [huggingface_hub.try_to_load_from_cache(repository, name, revision=pinned) for name in _FILES]
        if all(isinstance(path, str) for path in paths):  # Spares the network, and keeps the weights the same.
            return epath.Path(str(paths[0])).parent
        return epath.Path(huggingface_hub.snapshot_download(repository, revision=pinned, allow_patterns=list(_FILES)))
    except Exception as error:  # The hub's client raises its own kinds, and its HTTP library's.
        raise UserError(
            f"{source} is not a folder, and could not be fetched from the Hugging Face hub ({type(error).__name__}). "
            f"Without a network, give --backbone a folder that holds its files. If your home folder is "
            f"read-only, set HF_HOME.\n{_FROM_SCRATCH}"
        ) from None


def _architecture(settings: dict[str, Any], image_shape: Sequence[int], image_size: int) -> VisionTransformer:
    if settings["model_type"] != "dinov2" or settings.get("use_swiglu_ffn"):
        raise ValueError(f"it is another kind of {settings['model_type']}")
    width, patch, stretch = settings["hidden_size"], settings["patch_size"], (image_shape[0] / image_shape[1]) ** 0.5
    rows, columns = (max(round(image_size * factor / patch), 1) for factor in (stretch, 1 / stretch))
    sizes = settings["num_hidden_layers"], settings["num_attention_heads"], int(width * settings["mlp_ratio"])
    return VisionTransformer(width, *sizes, patch, (rows, columns), settings["layer_norm_eps"])


def _as_params(saved: dict[str, np.ndarray], model: VisionTransformer) -> dict[str, Any]:
    arrays = {name.removeprefix("dinov2."): array.astype(np.float32) for name, array in saved.items()}

    def dense(name: str) -> dict[str, np.ndarray]:
        inputs_last = np.moveaxis(arrays[f"{name}.weight"], 1, -1)  # A patch's channels come after its pixels.
        return {"kernel": inputs_last.reshape(len(inputs_last), -1).T.copy(), "bias": arrays[f"{name}.bias"]}

    def norm(name: str) -> dict[str, np.ndarray]:
        return {"scale": arrays[f"{name}.weight"], "bias": arrays[f"{name}.bias"]}

    def block(name: str) -> dict[str, Any]:
        layers: dict[str, Any] = {
            part: dense(f"{name}.attention.attention.{part}") for part in ("query", "key", "value")
        }
        for n in "12":
            layers[f"norm{n}"], layers[f"fc{n}"] = norm(f"{name}.norm{n}"), dense(f"{name}.mlp.fc{n}")
            layers[f"scale{n}"] = arrays[f"{name}.layer_scale{n}.lambda1"]
        return layers | {"output": dense(f"{name}.attention.output.dense")}

    return {
        "class_token": arrays["embeddings.cls_token"],
        "patches": dense("embeddings.patch_embeddings.projection"),
        "positions": _positions_for(model.grid, arrays["embeddings.position_embeddings"][0]),
        "norm": norm("layernorm"),
        **{f"block_{number}": block(f"encoder.layer.{number}") for number in range(model.depth)},
    }


def _positions_for(grid: tuple[int, int], positions: np.ndarray) -> np.ndarray:
    side = round((len(positions) - 1) ** 0.5)
    rows, columns = (_pytorch_bicubic(side, size) for size in grid)
    resized = np.einsum("ay,bx,yxc->abc", rows, columns, positions[1:].reshape(side, side, -1), optimize=True)
    return np.concatenate([positions[:1], resized.reshape(-1, positions.shape[1])], dtype=np.float32)


def _pytorch_bicubic(size: int, new_size: int) -> np.ndarray:
    """Returns `[new_size, size]` weights. JAX's cubic has a = -0.5 where PyTorch's has -0.75, and other edges."""
    centers = (np.arange(new_size)[:, None] + 0.5) * size / new_size - 0.5
    taps = np.floor(centers).astype(int) + np.arange(-1, 3)
    gaps, a = np.abs(taps - centers), -0.75
    weights = np.where(gaps <= 1, np.polyval([a + 2, -a - 3, 0, 1], gaps), a * np.polyval([1, -5, 8, -4], gaps))
    return np.einsum("nt,nts->ns", weights, np.eye(size)[taps.clip(0, size - 1)])
