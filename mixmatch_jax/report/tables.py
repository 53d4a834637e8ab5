"""The table of results, for a terminal, a spreadsheet and LaTeX."""

import csv
import io

from tabulate import tabulate

from mixmatch_jax.report.groups import Group
from mixmatch_jax.support.text import as_cell

HEADERS = ("Data", "Method", "Labels", "Runs", "Median test error, %", "Wrong", "95% interval", "Published", "Status")
_ALIGNMENT = ("left", "left", "right", "right", "right", "right", "right", "right", "left")
EXPLANATION = (
    "A run's figure is the median test error of its last --median_of evaluations. A row gives the mean and standard "
    "deviation over runs, and the mean's 95% interval for the size of the test set."
)


def row_of(group: Group) -> list[str]:
    """Returns a cell for each of `HEADERS`."""
    spread = "" if group.spread is None else f"±{group.spread:.2f}"
    ours = "" if group.mean is None else f"{group.mean:.2f}{spread}"
    rate = group.error_rate
    counted = [rate.fraction, "{:.1f} to {:.1f}".format(*rate.interval)] if rate else ["", ""]
    described = [group.data_name, group.name, group.labels, str(len(group.runs))]
    return [*described, ours, *counted, _published(group), group.status]


def as_text(groups: list[Group]) -> str:
    """Returns the table for a terminal."""
    table = tabulate(
        [map(_printable, row_of(group)) for group in groups], HEADERS, disable_numparse=True, colalign=_ALIGNMENT
    )
    untested = (run for group in groups for run in group.runs if run.estimate and not group.data.test_size)
    return "\n".join([table, *(_printable(f"{run.workdir.name}: {', '.join(run.estimate)}") for run in untested)])


def as_latex(groups: list[Group]) -> str:
    """Returns a `tabular` environment."""
    table = tabulate(map(row_of, groups), HEADERS, "latex", disable_numparse=True, colalign=_ALIGNMENT)
    return table.replace("±", r"$\pm$") + "\n"


def as_csv(groups: list[Group]) -> str:
    """Returns the table with each figure in a column of its own."""
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    titles = ["data", "method", "labels", "runs", "error", "spread", "published", "published_spread", "status"]
    writer.writerow([*titles, "test_examples", "interval_low", "interval_high"])
    for group in groups:
        published, _, published_spread = _published(group).partition("±")
        ours = ("" if value is None else round(value, 4) for value in (group.mean, group.spread))
        names = as_cell(group.data_name), as_cell(group.name)
        interval = [round(edge, 4) for edge in group.error_rate.interval] if group.error_rate else ["", ""]
        cells = [*names, group.labels, len(group.runs), *ours, published, published_spread, as_cell(group.status)]
        writer.writerow([*cells, group.data.test_size, *interval])
    return text.getvalue()


def _printable(text: str) -> str:
    """A control character in a name could otherwise drive the terminal."""
    return "".join(character if character.isprintable() else "?" for character in text)


def _published(group: Group) -> str:
    return (group.cell.published if group.cell else None) or ""
