"""The report as one HTML file, with every picture inside it."""

import base64
import io
import itertools
import warnings
from collections.abc import Iterator

import jinja2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from mixmatch_jax.report import charts, tables
from mixmatch_jax.report.groups import Group
from mixmatch_jax.training.samples import Sample

_SMALLEST_SHARE_SHOWN = 0.01


def render_page(groups: list[Group]) -> str:
    environment = jinja2.Environment(loader=jinja2.PackageLoader(__package__, ""), autoescape=True, trim_blocks=True)
    by_data = [list(members) for _, members in itertools.groupby(groups, lambda group: group.data.fingerprint)]
    sections = [
        {"groups": members, "charts": list(_charts(members)), "mixtures": list(_mixtures(members))}
        for members in by_data
    ]
    return environment.get_template("page.html").render(sections=sections, headers=tables.HEADERS, row_of=tables.row_of)


def _charts(groups: list[Group]) -> Iterator[tuple[str, str, str]]:
    """Yields a title, a caption and a picture for each chart that has something to show."""
    with matplotlib.rc_context(charts.STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        for title, caption, figure in (
            ("Final error", "Bars are means, dots are runs, and diamonds are published.", charts.final_errors(groups)),
            ("Error against label count", "Diamonds are published.", charts.error_by_label_count(groups)),
            ("Learning curves", "Means over runs.", charts.curves(groups, "test_error", "Test error, %")),
            ("Validation curves", "Means over runs.", charts.curves(groups, "validation_error", "Validation error, %")),
            (
                "Accuracy of the guessed labels",
                "On augmented unlabelled examples, against the labels that the split hides.",
                charts.curves(groups, "guess_accuracy", "Guesses that are right, %"),
            ),
            (
                "Class balance of the guessed labels",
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
        sample = None if method in shown else Sample.read(group.runs[0].workdir)
        if sample and sample.inputs.ndim == 4:
            shown.add(method)
            inputs, names = np.asarray(sample.inputs), group.data.class_names
            pixels = np.round(255 * (inputs - inputs.min()) / (np.ptp(inputs) or 1)).astype(np.uint8)
            targets = [
                [(names[c], float(row[c])) for c in np.argsort(-row)[:3] if row[c] >= _SMALLEST_SHARE_SHOWN]
                for row in np.asarray(sample.targets)
            ]
            yield group.name, list(zip(map(_png, pixels), targets, strict=True))


def _svg(figure: Figure) -> str:
    figure.savefig(buffer := io.BytesIO(), format="svg", metadata={"Date": None})
    return _data_url("image/svg+xml", buffer)


def _png(pixels: np.ndarray) -> str:
    Image.fromarray(pixels[..., :3] if pixels.shape[-1] >= 3 else pixels[..., 0]).save(buffer := io.BytesIO(), "png")
    return _data_url("image/png", buffer)


def _data_url(kind: str, buffer: io.BytesIO) -> str:
    return f"data:{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
