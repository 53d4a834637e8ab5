"""mixmatch predict."""

import argparse
from collections.abc import Sequence

from etils import epath

from mixmatch_jax.cli.flags import add_flags
from mixmatch_jax.data.reading import Reading
from mixmatch_jax.data.table_options import FileOptions
from mixmatch_jax.distributed.runtime import set_up
from mixmatch_jax.errors import UserError
from mixmatch_jax.inference.label_requests import labeled_by_now, request_labels
from mixmatch_jax.inference.load import Run, load
from mixmatch_jax.inference.predictions import write_predictions
from mixmatch_jax.inference.scoring import score
from mixmatch_jax.support.storage import as_path


def main(parser: argparse.ArgumentParser, arguments: Sequence[str]) -> None:
    parser.add_argument("workdir", metavar="WORKDIR", help="The run's folder.")
    parser.add_argument(
        "inputs", nargs="+", metavar="INPUT", help="Image files, folders of them, .npz files, or tables."
    )
    parser.add_argument("--out", metavar="FILE.csv", help="(default: predictions.csv, or with --to_label to_label.csv)")
    parser.add_argument(
        "--array",
        metavar="NAME",
        help="Of an .npz file. (default: its only array, x_test, or the training ones to label)",
    )
    parser.add_argument("--to_label", type=int, metavar="N", help="Add the N inputs most worth labelling to --out.")
    parser.add_argument("--shifted", nargs="+", default=[], metavar="COLUMN", help="May be unlike the training data.")
    add_flags(parser, "how to read a table", FileOptions(), skip=("date_order", "date_format"))
    given = parser.parse_args(arguments)
    if given.to_label is not None and given.to_label < 1:
        parser.error("--to_label must be at least 1")
    set_up()
    workdir, out = (
        as_path(given.workdir),
        as_path(given.out or ("to_label.csv" if given.to_label else "predictions.csv")),
    )
    if (workdir / "table.json").exists():
        from mixmatch_jax.tabular.comparison.predicting import predict_tables  # It needs an extra.

        options = FileOptions(**{name: value for name, value in vars(given).items() if hasattr(FileOptions, name)})
        predict_tables(workdir, list(map(as_path, given.inputs)), out, given.to_label, options, given.shifted)
    else:
        _predict_images(load(workdir), given, out)
    print(f"Wrote {out}.")


def _predict_images(run: Run, given: argparse.Namespace, out: epath.Path) -> None:
    unread: list[str] = []
    scored = score(run, given.inputs, given.array, unread, bool(given.to_label))
    if given.to_label:
        reading = Reading(**run.config.reading | ({"encoding": given.encoding} if "encoding" in given else {}))
        labeled = labeled_by_now(run.config.data, given.inputs, reading)
        request_labels(out, scored, run.class_names, given.to_label, reading, labeled, run.labeled_vectors)
    else:
        write_predictions(out, scored, run.class_names)
    if unread:
        raise UserError(f"Could not read the {len(unread):,} files named above. {out} has all the others.")
