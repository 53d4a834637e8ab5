"""mixmatch inspect. It never imports JAX."""

import argparse
import json
from collections.abc import Sequence

from mixmatch_jax.cli.flags import add_flags
from mixmatch_jax.data.reading import Reading
from mixmatch_jax.data.sources import open_source
from mixmatch_jax.data.summary import as_text, summarize

_IMAGE_SIZE = 224  # That of the preset which a folder takes by default.


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("source", metavar="SOURCE", help="Whatever train takes as --data.")
    parser.add_argument("--json", action="store_true", help="Print one JSON object.")
    parser.add_argument("--all", action="store_true", help="Decode every image of a large folder, as train will.")
    add_flags(parser, "how to read it", Reading(image_size=_IMAGE_SIZE))
    given = vars(parser.parse_args(arguments, argparse.Namespace(image_size=_IMAGE_SIZE)))
    source, as_json, whole = given.pop("source"), given.pop("json"), given.pop("all")
    summary = summarize(open_source(source, preview=not whole, **given))
    print(json.dumps(summary, indent=2) if as_json else as_text(summary))
