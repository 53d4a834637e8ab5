"""mixmatch eval."""

import argparse
from collections.abc import Sequence

from mixmatch_jax.distributed.runtime import set_up
from mixmatch_jax.inference.load import load


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("workdir", metavar="WORKDIR", help="The run's folder.")
    parser.add_argument("--data", metavar="SOURCE", help="Score this source's test set. (default: the run's data)")
    given = parser.parse_args(arguments)
    set_up()
    run = load(given.workdir)
    print(f"At step {run.step:,}: test error {run.test_error(given.data):.2f}%")
