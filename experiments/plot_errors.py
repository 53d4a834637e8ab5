"""Draws the report's chart of final errors as a file of its own, as the README shows it."""

from collections.abc import Sequence

import matplotlib

from mixmatch_jax import UserError
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.report import charts
from mixmatch_jax.report.groups import group_runs
from mixmatch_jax.report.records import find_runs


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.plot_errors", __doc__)
    parser.add_argument("workdirs", nargs="+")
    parser.add_argument("--out", required=True, metavar="FILE.svg")
    given = parser.parse_args(arguments)
    with matplotlib.rc_context(charts.STYLE):
        if not (figure := charts.final_errors(group_runs(find_runs(given.workdirs)))):
            raise UserError("None of these runs has a test error yet.")
        figure.savefig(given.out, metadata={"Date": None})


if __name__ == "__main__":
    run_program(main)
