"""The papers' tables: the runs behind each cell, and the test error that was published for it, in percent."""

from typing import Any, NamedTuple

from mixmatch_jax.config import Config
from mixmatch_jax.config.presets import configure


class Benchmark(NamedTuple):
    """What a standard data set looks like, from whichever source it comes."""

    name: str
    example_shape: tuple[int, ...]
    classes: int
    train_size: int
    test_size: int

    def fits(self, example_shape: tuple[int, ...], classes: int, train_size: int) -> bool:
        """Says whether data has this set's sizes. Its test set may be cut short."""
        return (example_shape, classes, train_size) == (self.example_shape, self.classes, self.train_size)


BENCHMARKS = {
    "cifar10": Benchmark("CIFAR-10", (32, 32, 3), 10, 50_000, 10_000),
    "cifar100": Benchmark("CIFAR-100", (32, 32, 3), 100, 50_000, 10_000),
    "svhn_cropped": Benchmark("SVHN", (32, 32, 3), 10, 73_257, 26_032),
    "svhn_cropped+extra": Benchmark("SVHN+Extra", (32, 32, 3), 10, 604_388, 26_032),
    "stl10": Benchmark("STL-10", (96, 96, 3), 10, 105_000, 8_000),
    "fashion_mnist": Benchmark("Fashion-MNIST", (28, 28, 1), 10, 60_000, 10_000),
    "digits": Benchmark("digits", (8, 8, 1), 10, 1_297, 500),
}


class Cell(NamedTuple):
    """One run for each split seed."""

    preset: str
    overrides: dict[str, Any]
    published: str | None = None
    split_seeds: tuple[int, ...] = (1, 2, 3, 4, 5)

    def config(self, **overrides: Any) -> Config:
        count = configure(self.preset, **self.overrides).labels
        labels: dict[str, Any] = {"labels": count and int(count)}  # As given, it holds for another file too.
        return configure(self.preset, **self.overrides | labels | overrides)


ABLATIONS: list[tuple[dict[str, Any], str]] = [  # With the errors at 250 and 4,000 labels.
    ({}, "11.80 6.00"),
    ({"views": 1}, "17.09 8.06"),
    ({"views": 3}, "11.55 6.23"),
    ({"views": 4}, "12.45 5.88"),
    ({"temperature": 1}, "27.83 10.59"),
    ({"guess_with_ema": True}, "11.86 6.47"),
    ({"mixing": "none"}, "39.11 10.97"),
    ({"mixing": "labeled"}, "32.16 9.22"),
    ({"mixing": "unlabeled"}, "12.35 6.83"),
    ({"mixing": "separate"}, "12.26 6.50"),
    ({"method": "ict"}, "38.60 6.81"),
]


def _by_label_count(preset: str, **rows: str) -> list[Cell]:
    return [
        Cell(preset, {"method": method, "labels": labels}, published)
        for method, row in rows.items()
        for labels, published in zip((250, 500, 1000, 2000, 4000), row.split(), strict=True)
    ]


TABLES = {
    "cifar10": _by_label_count(
        "cifar10",
        pi_model="53.02±2.05 41.82±1.52 31.53±0.98 23.07±0.66 17.41±0.37",
        pseudo_label="49.98±1.17 40.55±1.70 30.91±1.73 21.96±0.42 16.21±0.11",
        ssl_mixup="47.43±0.92 36.17±1.36 25.72±0.66 18.14±1.06 13.15±0.20",
        vat="36.03±2.82 26.11±1.52 18.68±0.40 14.40±0.15 11.05±0.31",
        mean_teacher="47.32±4.71 42.01±5.86 17.32±4.00 12.17±0.22 10.36±0.25",
        mixmatch="11.08±0.87 9.65±0.94 7.75±0.32 7.03±0.15 6.24±0.06",
    ),
    "svhn": _by_label_count(
        "svhn",
        pi_model="17.65±0.27 11.44±0.39 8.60±0.18 6.94±0.27 5.57±0.14",
        pseudo_label="21.16±0.88 14.35±0.37 10.19±0.41 7.54±0.27 5.71±0.07",
        ssl_mixup="39.97±1.89 29.62±1.54 16.79±0.63 10.47±0.48 7.96±0.14",
        vat="8.41±1.01 7.44±0.79 5.98±0.21 4.85±0.23 4.20±0.15",
        mean_teacher="6.45±2.43 3.82±0.17 3.75±0.10 3.51±0.09 3.39±0.11",
        mixmatch="3.78±0.26 3.64±0.46 3.27±0.31 3.04±0.13 2.89±0.06",
    ),
    "svhn_extra": _by_label_count(
        "svhn_extra",
        pi_model="13.71±0.32 10.78±0.59 8.81±0.33 7.07±0.19 5.70±0.13",
        pseudo_label="17.71±0.78 12.58±0.59 9.28±0.38 7.20±0.18 5.56±0.27",
        ssl_mixup="33.03±1.29 24.52±0.59 14.05±0.79 9.06±0.55 7.27±0.12",
        vat="7.44±1.38 7.37±0.82 6.15±0.53 4.99±0.30 4.27±0.30",
        mean_teacher="2.77±0.10 2.75±0.07 2.69±0.08 2.60±0.04 2.54±0.03",
        mixmatch="2.22±0.08 2.17±0.07 2.18±0.06 2.12±0.03 2.07±0.05",
    ),
    "large": [Cell("cifar10_large", {}, "4.95±0.08"), Cell("cifar100", {}, "25.88±0.30")],
    "stl10": [Cell("stl10", {}, "10.18±1.46"), Cell("stl10", {"labels": 5000, "validation": 0}, "5.59", (1,))],
    "ablations": [
        Cell("cifar10_ablation", overrides | {"labels": labels}, published, (3,))
        for overrides, row in ABLATIONS
        for labels, published in zip((250, 4000), row.split(), strict=True)
    ],
    "all_labels": [
        Cell(preset, {"method": "mixup", "labels": None}, published, (1,))
        for preset, published in {"cifar10": "4.17", "svhn": "2.59", "svhn_extra": "1.71"}.items()
    ],
    # The two CIFAR-10 figures are those of the first author's repository.
    "mixup": [
        Cell("mixup_cifar10", {"alpha": 0}, "5.53", (1,)),
        Cell("mixup_cifar10", {}, "4.24", (1,)),
        Cell("mixup_cifar100", {"alpha": 0}, None, (1,)),
        Cell("mixup_cifar100", {}, None, (1,)),
    ],
    "mixup_corruption": [
        Cell("mixup_cifar10", {"corrupt_labels": share, "alpha": alpha}, None, (1,))
        for share in (0.2, 0.5, 0.8)
        for alpha in (0, 1, 8, 32)
    ],
}
