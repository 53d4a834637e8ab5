"""mixmatch table."""

import argparse
from collections.abc import Sequence

from mixmatch_jax.cli.flags import add_flags
from mixmatch_jax.distributed.runtime import set_up
from mixmatch_jax.support.storage import as_path
from mixmatch_jax.tabular.comparison.study import Study


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.usage = "mixmatch table FILE --target COLUMN [--time COLUMN --horizon SPAN] [--entity COLUMN] ..."
    parser.add_argument(
        "file", type=as_path, metavar="FILE", help="A CSV file, compressed or not, a workbook, or Parquet."
    )
    parser.add_argument("--workdir", type=as_path, metavar="DIR", help="(default: one in runs/, named for the table)")
    add_flags(parser, "settings (a SPAN is a count of the table's dates, or a duration such as 30D)", Study(target=""))
    given = vars(parser.parse_args(arguments))
    if "target" not in given:
        parser.error("--target is required")
    formulas = [text.partition("=") for text in given.pop("derived", ())]
    if not all(name and formula for name, _, formula in formulas):
        parser.error("--derived takes NAME=FORMULA")
    file, workdir = given.pop("file"), given.pop("workdir")
    study = Study(derived={name.strip(): formula for name, _, formula in formulas}, **given)
    set_up()
    print(study.run(file, workdir))
