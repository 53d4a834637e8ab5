"""A model as a `jax.export` program, which runs wherever JAX does, without this package."""

import contextlib
import inspect
import json
from collections.abc import Callable, Iterator

import jax
import jax.numpy as jnp
from etils import epath

from mixmatch_jax.data.folders import pixels
from mixmatch_jax.runs.manifest import DataSummary
from mixmatch_jax.support.storage import make_folder, refuse_foreign, write_atomically

FORMAT = 1
_PLATFORMS = ("cpu", "cuda", "tpu")
_LOADS_WITH = "jax {0}, and releases up to 6 months newer or 3 weeks older. For any other, export the run again."


def export(probabilities: Callable[[jax.Array], jax.Array], data: DataSummary, folder: epath.Path) -> None:
    """Writes model.jaxexport and model.json. A model of 8-bit images takes them at any height and width.

    It also gets pixels.py, which reads a file exactly as `predict` does.
    """
    _refuse_foreign_files(folder)
    any_size = data.takes_image_files
    shape = ("batch", *(("height", "width", data.example_shape[2]) if any_size else data.example_shape))

    def program(inputs: jax.Array) -> jax.Array:
        inputs = _fit(inputs, *data.example_shape[:2]) if any_size else inputs
        return jax.vmap(lambda example: probabilities(example[None])[0])(inputs)  # Models may need a batch's length.

    signature = jax.ShapeDtypeStruct(jax.export.symbolic_shape(",".join(map(str, shape))), data.dtype)
    with _without_source_locations():
        exported = jax.export.export(jax.jit(program), platforms=_PLATFORMS)(signature)
    details = {"format": FORMAT, "class_names": data.class_names, "input_shape": shape, "input_dtype": data.dtype}
    details |= {"jax": jax.__version__, "loads_with": _LOADS_WITH.format(jax.__version__)}
    if any_size:
        details |= {"image_shape": data.example_shape, "ranges": data.ranges or {}}
    make_folder(folder)
    write_atomically(folder / "model.json", json.dumps(details, indent=2) + "\n")
    write_atomically(folder / "model.jaxexport", bytes(exported.serialize()))
    if any_size:
        write_atomically(folder / "pixels.py", inspect.getsource(pixels))


def _refuse_foreign_files(folder: epath.Path) -> None:
    """model.json is written first, and marks the others as an export's."""
    refuse_foreign(folder / "model.json", rb'\{\s+"format": \d+,\s+"class_names"')
    refuse_foreign(folder / "pixels.py", b'"""Reads an image file as a run does')
    if not (folder / "model.json").exists():
        refuse_foreign(folder / "model.jaxexport", b"(?!)")


@contextlib.contextmanager
def _without_source_locations() -> Iterator[None]:
    """JAX would record the path of each file that an operation came from."""
    option = "jax_traceback_in_locations_limit"
    before = jax.config.values[option]
    jax.config.update(option, 0)
    try:
        yield
    finally:
        jax.config.update(option, before)


def _fit(images: jax.Array, height: int, width: int) -> jax.Array:
    """Crops about the centre and resizes, as reading an image file does."""
    given, wanted = jnp.array([jnp.float32(size) for size in images.shape[1:3]]), jnp.array([height, width])
    scale = jnp.full(2, (wanted / given).max())
    shape = (images.shape[0], height, width, images.shape[3])
    shift = (wanted - scale * given) / 2
    resized = jax.image.scale_and_translate(images.astype(jnp.float32), shape, (1, 2), scale, shift, "cubic")
    return resized.round().clip(0, 255)
