"""mixmatch eval."""

import argparse
from collections.abc import Sequence

from mixmatch_jax.distributed.runtime import set_up
from mixmatch_jax.inference.load import load
from mixmatch_jax.runs.result import Result


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("workdir", metavar="WORKDIR", help="The run's folder.")
    parser.add_argument("--data", metavar="SOURCE", help="Score this source's test set. (default: the run's data)")
    given = parser.parse_args(arguments)
    set_up()
    run = load(given.workdir)
    error, result = run.error_rate(given.data), Result.read(given.workdir)
    if result and result.steps == run.step and result.evaluations > 1 and not given.data:
        print(result.describe()[0])
    print(f"test error {error} at step {run.step:,}")
