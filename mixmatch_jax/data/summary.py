"""What was read from a source, as `mixmatch inspect` and `train` show it."""

from typing import Any

import numpy as np

from mixmatch_jax.data.dataset import UNLABELED, Dataset
from mixmatch_jax.data.reading import PassedOver
from mixmatch_jax.data.units import Units


def summarize(dataset: Dataset) -> dict[str, Any]:
    """Returns the counts, the shape, the range of values and what was passed over, as JSON."""
    labels, notes = dataset.y_train, list(dataset.notes)
    counts = np.bincount(labels[labels != UNLABELED], minlength=len(dataset.class_names))
    least, most = float(dataset.x_train.min()), float(dataset.x_train.max())
    low, high, _ = Units.of(dataset.x_train)
    if wild := [f"{value:g}" for value in (least, most) if not low <= value <= high]:
        notes.append(
            f"Values as far out as {' and '.join(wild)} are taken for no data, and clipped to {low:g} to {high:g}."
        )
    return {
        "classes": dict(zip(dataset.class_names, counts.tolist(), strict=True)),
        "unlabeled": int(np.sum(labels == UNLABELED)),
        "validation": len(dataset.y_val),
        "test": len(dataset.y_test),
        "shape": list(dataset.x_train.shape[1:]),
        "dtype": dataset.x_train.dtype.name,
        "range": [least, most],
        "passed_over": [dict(reason=reason, count=count, example=name) for reason, count, name in dataset.passed_over],
        "notes": notes,
    }


def as_text(summary: dict[str, Any], most_classes: int | None = None) -> str:
    """Returns a summary in a few lines. A character that is not printable is escaped."""
    classes = [f"{name} {count:,}" for name, count in summary["classes"].items()]
    shown = ", ".join(classes[:most_classes]) + " and more" * (len(classes[:most_classes]) < len(classes))
    lines = [
        f"{sum(summary['classes'].values()):,} labelled examples of {len(classes):,} classes: {shown}.",
        f"{summary['unlabeled']:,} unlabelled, {summary['validation']:,} validation and {summary['test']:,} test "
        f"examples. Each is {'x'.join(map(str, summary['shape']))} {summary['dtype']}, with values from "
        "{:.4g} to {:.4g}.".format(*summary["range"]),
        *summary["notes"],
        *(f"Passed over {PassedOver(*each.values())}." for each in summary["passed_over"]),
    ]
    return "\n".join("".join(c if c.isprintable() else ascii(c)[1:-1] for c in line) for line in lines)
