"""mixmatch export."""

import argparse
from collections.abc import Sequence

from mixmatch_jax.distributed.runtime import set_up
from mixmatch_jax.inference.load import load


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("workdir", metavar="WORKDIR", help="The run's folder.")
    parser.add_argument("--out", required=True, metavar="DIR", help="Gets model.jaxexport and model.json.")
    given = parser.parse_args(arguments)
    set_up()
    load(given.workdir).export(given.out)
    print(f"Wrote model.jaxexport in {given.out}. model.json there says which releases of jax can load it.")
