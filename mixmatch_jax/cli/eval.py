"""mixmatch eval."""

import argparse
from collections.abc import Sequence

from mixmatch_jax.cli.flags import add_flags
from mixmatch_jax.data.reading import Reading
from mixmatch_jax.distributed.runtime import set_up
from mixmatch_jax.inference.load import load
from mixmatch_jax.runs.result import Result


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("workdir", metavar="WORKDIR", help="The run's folder.")
    parser.add_argument("--data", metavar="SOURCE", help="Score this source's test set. (default: the run's data)")
    add_flags(parser, "how to read that source", Reading(), skip=("image_size", "hold_out"))
    given = parser.parse_args(arguments)
    reading = {name: value for name, value in vars(given).items() if name not in ("workdir", "data")}
    set_up()
    run = load(given.workdir)
    result = Result.read(given.workdir)
    if (
        result
        and result.estimated_error_interval
        and result.steps == run.step
        and not (given.data or run.data.test_size)
    ):
        print(*result.describe_estimate(), sep="\n")
        return
    error = run.error_rate(given.data, **reading)
    if result and result.steps == run.step and result.evaluations > 1 and not given.data:
        print(result.describe()[0])
    print(f"test error {error} at step {run.step:,}")
