"""mixmatch table."""

import argparse
from collections.abc import Sequence

from mixmatch_jax.storage import as_path
from mixmatch_jax.tabular.study import Study
from mixmatch_jax.training.runtime import set_up


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    study, file, workdir = parse(parser, arguments)
    set_up()
    print(study.run(as_path(file), as_path(workdir) if workdir else None))


def parse(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> tuple[Study, str, str | None]:
    parser.usage = "mixmatch table FILE --target COLUMN [--time COLUMN --label_end COLUMN] [--workdir DIR] ..."
    parser.argument_default = argparse.SUPPRESS
    parser.add_argument("file", metavar="FILE", help="A CSV or Parquet file.")
    parser.add_argument("--target", required=True, metavar="COLUMN", help="What to predict. Blank means unlabelled.")
    parser.add_argument("--task", choices=("classification", "regression"), help="(default: by the target's values)")
    parser.add_argument("--workdir", metavar="DIR", help="(default: one in runs/, named for the table)")
    parser.add_argument("--folds", type=int, metavar="N", help="Besides the final test. (default: 5)")
    parser.add_argument("--seed", type=int, metavar="N", help="Of the folds and the networks. (default: 0)")

    time = parser.add_argument_group("time (a SPAN is a count of the table's dates, or a duration such as 30D)")
    time.add_argument("--time", metavar="COLUMN", help="When a row is observed. The folds then walk forward.")
    time.add_argument("--label_end", metavar="COLUMN", help="When its label is settled.")
    time.add_argument("--horizon", type=span, metavar="SPAN", help="In its place, how long every label runs.")
    time.add_argument("--embargo", type=span, metavar="SPAN", help="A further gap before each test block.")

    columns = parser.add_argument_group("columns")
    for role, what in dict(numeric="Numbers", categorical="Categories", ignore="Not features").items():
        columns.add_argument(
            f"--{role}", nargs="+", action="extend", metavar="COLUMN", help=f"{what}, however they look."
        )
    columns.add_argument(
        "--derived", nargs="+", action="extend", metavar="NAME=FORMULA", help="Such as pe=price/earnings."
    )
    columns.add_argument("--decimal", choices=".,", metavar=".|,", help="The decimal mark, if the file leaves it open.")
    columns.add_argument("--date_order", choices=("dmy", "mdy", "ymd"), help="Likewise for dates such as 01/02/03.")

    pairs = parser.add_argument_group("which rows may mix")
    pairs.add_argument("--group", metavar="COLUMN", help="Those that agree in this column.")
    pairs.add_argument("--window", type=span, metavar="SPAN", help="Those less than this far apart in time.")
    pairs.add_argument("--bandwidth", type=float, metavar="X", help="Those whose targets are about X deviations apart.")

    given = vars(parser.parse_args(arguments))
    formulas = [text.partition("=") for text in given.pop("derived", ())]
    if not all(name and formula for name, _, formula in formulas):
        parser.error("--derived takes NAME=FORMULA")
    file, workdir = given.pop("file"), given.pop("workdir", None)
    return Study(derived={name.strip(): formula for name, _, formula in formulas}, **given), file, workdir


def span(text: str) -> int | str:
    return int(text) if text.isdecimal() else text
