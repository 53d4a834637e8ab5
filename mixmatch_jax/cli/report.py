"""mixmatch report."""

import argparse
from collections.abc import Sequence

from mixmatch_jax.report import write_report


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("workdirs", nargs="+", metavar="WORKDIR", help="Runs, or folders of runs.")
    parser.add_argument("--out", default="report.html", metavar="FILE.html", help="(default: report.html)")
    given = parser.parse_args(arguments)
    print(write_report(given.workdirs, given.out))
