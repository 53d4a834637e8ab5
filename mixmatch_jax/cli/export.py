"""mixmatch export."""

import argparse
from collections.abc import Sequence

from mixmatch_jax.serving.run import load
from mixmatch_jax.training.runtime import set_up


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("workdir", metavar="WORKDIR", help="The run's folder.")
    parser.add_argument("--out", required=True, metavar="DIR", help="Gets model.jaxexport and model.json.")
    given = parser.parse_args(arguments)
    set_up()
    load(given.workdir).export(given.out)
    print(f"Wrote model.jaxexport and model.json in {given.out}.")
