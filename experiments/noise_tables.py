"""Runs `mixmatch table`, with its defaults, on tables that hold nothing to learn."""

import json
import tempfile
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from etils import epath

from mixmatch_jax import UserError, set_up
from mixmatch_jax.cli.main import Parser, run_program
from mixmatch_jax.tabular.comparison.study import Study

_ROWS, _COLUMNS = 400, 6


def independent_rows(generator: np.random.Generator) -> pd.DataFrame:
    return (
        pd.DataFrame(generator.normal(size=(_ROWS, _COLUMNS)))
        .add_prefix("x")
        .assign(y=generator.integers(2, size=_ROWS))
    )


def random_walks(generator: np.random.Generator) -> pd.DataFrame:
    price = generator.normal(size=_ROWS + 20).cumsum()
    dates = pd.bdate_range("2020-01-01", periods=_ROWS)
    return independent_rows(generator).cumsum().assign(date=dates, y=price[20:] > price[:-20])


def recurring_entities(generator: np.random.Generator) -> pd.DataFrame:
    customers = generator.integers(_ROWS // 4, size=_ROWS)
    frame = independent_rows(generator).iloc[customers].assign(customer_id=customers)
    frame.iloc[:, :_COLUMNS] += generator.normal(0, 0.1, (_ROWS, _COLUMNS))
    return frame


def outcome(make: Callable[[np.random.Generator], pd.DataFrame], seed: int) -> tuple[float, bool] | None:
    """Returns mixup's AUC on the folds and whether the verdict says "helped", or None for a refusal."""
    with tempfile.TemporaryDirectory() as folder:
        make(np.random.default_rng(seed)).to_csv(path := epath.Path(folder) / "noise.csv", index=False)
        try:
            report = Study(target="y").run(path, path.parent / "run", quiet=True)
        except UserError:
            return None
        return json.loads((path.parent / "run/table.json").read_text())["folds"]["mixup"]["AUC"][
            "value"
        ], "helped" in report


def main(arguments: Sequence[str]) -> None:
    parser = Parser("python -m experiments.noise_tables", __doc__)
    parser.add_argument("--seeds", type=int, default=20)
    seeds = parser.parse_args(arguments).seeds
    set_up()
    for make in (independent_rows, random_walks, recurring_entities):
        ran = [each for seed in range(seeds) if (each := outcome(make, seed))]
        scores = f", mean AUC {np.mean(ran, 0)[0]:.3f}, {np.sum(ran, 0)[1]:.0f} helped" if ran else ""
        print(f"{make.__name__}: {seeds - len(ran)} of {seeds} refused{scores}", flush=True)


if __name__ == "__main__":
    run_program(main)
