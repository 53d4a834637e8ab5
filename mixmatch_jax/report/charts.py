"""The report's charts. Each takes the groups of one data set."""

import collections
import itertools
import textwrap
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from mixmatch_jax.report.groups import Group

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Names are users' text.
    "svg.hashsalt": "mixmatch",  # The same runs give the same file.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8e8e8",
    "legend.frameon": False,
}
_MOST_POINTS = 200
_LONGEST_LINE = 60
_MOST_CLASS_NAMES = 20


def final_errors(groups: list[Group]) -> Figure | None:
    """Each group's mean as a bar, its runs as dots, and the published figure as a diamond."""
    if not (groups := [group for group in groups if group.errors]):
        return None
    figure, axes = _figure("Test error, %", "", height=0.9 + 0.24 * len(groups))
    for row, group in enumerate(groups):
        axes.barh(row, group.mean or 0, 0.7, color="#9ecae1", hatch="//" if group.caveats else None, edgecolor="white")
        axes.plot(group.errors, [row] * len(group.errors), ".", color="#08306b", markersize=5)
        if (published := _published_error(group)) is not None:
            axes.plot(published, row, "D", color="#d95f02", markersize=5)
    axes.set_yticks(range(len(groups)), _titles(groups))
    axes.set_ylim(len(groups) - 0.4, -0.6)
    axes.grid(False, axis="y")
    return figure


def error_by_label_count(groups: list[Group]) -> Figure | None:
    """A line for each method, if there are two label counts or more."""
    by_name = collections.defaultdict(list)
    for group in groups:
        if group.errors and group.config.labels:
            by_name[group.name].append(group)
    ticks = sorted({group.config.labels or 0 for members in by_name.values() for group in members})
    if len(ticks) < 2:
        return None
    figure, axes = _figure("Labels", "Test error, %")
    for (name, members), style in zip(by_name.items(), _styles(), strict=False):
        counts, means, spreads = np.array([(g.config.labels, g.mean, g.spread or 0) for g in members], float).T
        axes.errorbar(counts, means, spreads, marker="o", capsize=3, label=name + _mark(members), **style)
        published = np.array([_published_error(group) for group in members], float)
        axes.plot(counts, published, marker="D", markerfacecolor="none", linestyle=":", color=style["color"])
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set_ylim(bottom=0)
    figure.legend(loc="outside right upper")
    return figure


def curves(groups: list[Group], metric: str, title: str) -> Figure | None:
    """Each group's mean over the runs that have reached a step."""
    figure, axes = _figure("Step", title)
    for group, name, style in zip(groups, _titles(groups), _styles(), strict=False):
        by_step = collections.defaultdict(list)
        for run in group.runs:
            for step, value in run.series(metric).items():
                by_step[step].append(value)
        if by_step:
            points = np.array([(step, np.mean(values)) for step, values in sorted(by_step.items())])
            smoothed = np.array([part.mean(0) for part in np.array_split(points, min(len(points), _MOST_POINTS))])
            axes.plot(*smoothed.T, marker="." if len(points) < 10 else None, linewidth=1.3, label=name, **style)
    if not axes.lines:
        return None
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    figure.legend(loc="outside right upper")
    return figure


def guess_balance(groups: list[Group]) -> Figure | None:
    """The share of the latest guesses that went to each class, in each group's least balanced run."""
    rows = {}
    for group, title in zip(groups, _titles(groups), strict=True):
        latest = [run.lines[-1]["guess_shares"] for run in group.runs if run.lines and "guess_shares" in run.lines[-1]]
        if latest:  # Averaging over runs would hide a collapse, as each collapses on another class.
            rows[title] = 100 * np.array(max(latest, key=np.var))
    if not rows:
        return None
    names = groups[0].data.class_names
    figure, axes = _figure("Guessed class", "", height=1.4 + 0.24 * len(rows))
    image = axes.imshow(list(rows.values()), cmap="RdBu_r", vmin=0, vmax=200 / len(names), aspect="auto")
    figure.colorbar(image, label="Share, %", extend="max")
    axes.set_yticks(range(len(rows)), list(rows))
    if len(names) <= _MOST_CLASS_NAMES:
        axes.set_xticks(range(len(names)), [name[:16] for name in names], rotation=30 * (max(map(len, names)) > 4))
    axes.grid(False)
    return figure


def confusion(labels: np.ndarray, predictions: np.ndarray, class_names: tuple[str, ...]) -> Figure:
    """Counts, shaded by their share of the true class. Of many classes, it shows those most often confused."""
    wrong = labels != predictions
    confused = np.bincount(np.append(labels[wrong], predictions[wrong]), minlength=len(class_names))
    shown = np.sort(np.argsort(-confused, kind="stable")[:_MOST_CLASS_NAMES])
    counts = (labels == shown[:, None]).astype(int) @ (predictions[:, None] == shown)
    shares = counts / np.maximum((labels == shown[:, None]).sum(1, keepdims=True), 1)
    figure, axes = _figure("Predicted class", "True class", height=1.6 + 0.3 * len(shown))
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1, aspect="auto")
    for row, column in np.argwhere(counts):
        color = "white" if shares[row, column] > 0.35 else "black"
        axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=color)
    names = [class_names[index][:16] for index in shown]
    axes.set_xticks(range(len(shown)), names, rotation=30 * (max(map(len, names)) > 4))
    axes.set_yticks(range(len(shown)), names)
    axes.grid(False)
    return figure


def _figure(x_label: str, y_label: str, height: float = 4.2) -> tuple[Figure, Axes]:
    figure = Figure((9, height), layout="constrained")
    return figure, figure.add_subplot(xlabel=x_label, ylabel=y_label)


def _titles(groups: list[Group]) -> list[str]:
    several_counts = len({group.labels for group in groups}) > 1
    return [
        _wrapped(group.name) + (f", {group.labels} labels" if several_counts else "") + _mark([group])
        for group in groups
    ]


def _wrapped(name: str) -> str:
    return textwrap.fill(name, _LONGEST_LINE)


def _mark(groups: list[Group]) -> str:
    return " *" if any(group.caveats for group in groups) else ""


def _styles() -> "itertools.cycle[dict[str, Any]]":
    colors = [matplotlib.colormaps["tab10"](index) for index in range(10)]
    return itertools.cycle({"color": color, "linestyle": line} for line in ("-", "--", "-.") for color in colors)


def _published_error(group: Group) -> float | None:
    return float(group.cell.published.partition("±")[0]) if group.cell and group.cell.published else None
