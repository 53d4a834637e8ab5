"""The report as one HTML file, with every picture inside it."""

import base64
import contextlib
import io
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure

from mixmatch_jax.data.folders.images import as_png
from mixmatch_jax.report import charts, tables
from mixmatch_jax.report.groups import Group
from mixmatch_jax.runs.artifacts import Mistakes, MixedExamples
from mixmatch_jax.runs.assessment import Assessment

_SMALLEST_SHARE_SHOWN = 0.01
_MOST_ROWS_WITH_MISTAKES = 3


def render_page(groups: list[Group]) -> str:
    """Returns the HTML, with a section for each data set."""
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    sections = [
        dict(groups=members, charts=[*_charts(members)], mixtures=_mixtures(members), mistakes=_mistakes(members))
        | dict(assessments=_assessments(members))
        for members in (list(same) for _, same in itertools.groupby(groups, lambda group: group.data.fingerprint))
    ]
    return environment.get_template("page.html").render(
        sections=sections, headers=tables.HEADERS, row_of=tables.row_of, explanation=tables.EXPLANATION
    )


@contextlib.contextmanager
def _chart_style() -> Iterator[None]:
    with matplotlib.rc_context(charts.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _charts(groups: list[Group]) -> Iterator[tuple[str, str, str]]:
    """Yields a title, a caption and a picture for each chart that has something to show."""
    with _chart_style():
        for title, caption, figure in (
            ("Final error", "Bars are means, dots are runs, and diamonds are published.", charts.final_errors(groups)),
            ("Error against label count", "Diamonds are published.", charts.error_by_label_count(groups)),
            ("Learning curves", "Means over runs.", charts.curves(groups, "test_error", "Test error, %")),
            ("Validation curves", "Means over runs.", charts.curves(groups, "validation_error", "Validation error, %")),
            (
                "Error of the pseudo-labels",
                "On augmented unlabelled examples, against the labels that the split hides.",
                charts.curves(groups, "guess_error", "Pseudo-labels that are wrong, %"),
            ),
            (
                "Class balance of the pseudo-labels",
                "The latest guesses of each row's least balanced run. White is an even share.",
                charts.guess_balance(groups),
            ),
        ):
            if figure:
                yield title, caption, _svg(figure)


def _mixtures(groups: list[Group]) -> Iterator[tuple[str, list[tuple[str, list[tuple[str, float]]]]]]:
    """Yields each method's name with its mixed images, and each image's largest targets."""
    shown = set()
    for group in groups:
        method = type(group.config.method).__name__
        sample = None if method in shown else MixedExamples.read(group.runs[0].workdir)
        if sample and sample.inputs.ndim == 4:
            shown.add(method)
            names = group.data.class_names
            targets = [
                [(names[c], float(row[c])) for c in np.argsort(-row)[:3] if row[c] >= _SMALLEST_SHARE_SHOWN]
                for row in np.asarray(sample.targets)
            ]
            yield group.name, list(zip(_pictures(np.asarray(sample.inputs)), targets, strict=True))


def _mistakes(groups: list[Group]) -> Iterator[dict[str, Any]]:
    """Yields the confusion matrix and the worst mistakes of one finished run, for each of the best few groups."""
    scored = sorted((group for group in groups if group.errors), key=lambda group: group.mean or 0)
    for group in scored[:_MOST_ROWS_WITH_MISTAKES]:
        run = next((run for run in group.runs if run.finished), None)
        if run and (found := Mistakes.read(run.workdir)) and found.step == run.step:
            names = np.array(group.data.class_names)
            with _chart_style():
                matrix = _svg(charts.confusion(found.labels, found.predictions, group.data.class_names))
            classes = names[found.labels[found.worst]], names[found.predictions[found.worst]]
            worst = zip(_pictures(found.inputs), found.names, *classes, found.confidences, strict=False)
            yield {"name": group.name, "run": run.workdir.name, "matrix": matrix, "worst": list(worst)}


def _assessments(groups: list[Group]) -> Iterator[dict[str, Any]]:
    """Yields the estimate, each class's recall and the suspect labels of one cross-validated run of each group."""
    for group in groups:
        run = next((run for run in group.runs if run.estimate), None)
        if run and (found := Assessment.read(run.workdir, run.step)):
            names = np.array(group.data.class_names)
            ours, baseline = found.recalls(found.predictions), found.recalls(found.baseline)
            worst_first = sorted(ours, key=lambda label: ours[label][0] / ours[label][1])
            classes = names[found.labels[found.suspects]], names[found.predictions[found.suspects]]
            yield {
                "name": group.name,
                "estimate": ", ".join(run.estimate),
                "recalls": [(names[label], *ours[label], baseline[label][0]) for label in worst_first],
                "suspects": list(itertools.zip_longest(found.names, *classes, _pictures(found.inputs))),
            }


def _svg(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", buffer.getvalue())


def _pictures(inputs: np.ndarray) -> list[str]:
    if inputs.ndim != 4 or not inputs.size:
        return []
    if inputs.dtype != np.uint8:
        inputs = np.round(255 * (inputs - inputs.min()) / (np.ptp(inputs) or 1)).astype(np.uint8)
    return [_data_url("image/png", as_png(pixels)) for pixels in inputs]


def _data_url(kind: str, contents: bytes) -> str:
    return f"data:{kind};base64,{base64.b64encode(contents).decode()}"
