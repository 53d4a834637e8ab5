"""`mixmatch table`: from a file to a verdict, out-of-fold predictions and a model."""

import dataclasses
import hashlib
import json
import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from etils import epath
from tqdm.auto import tqdm

from mixmatch_jax.data import UNLABELED
from mixmatch_jax.errors import UserError
from mixmatch_jax.storage import make_folder, write_atomically
from mixmatch_jax.tabular import outputs
from mixmatch_jax.tabular.cells import DecimalMark
from mixmatch_jax.tabular.comparison import Contest, make_folds, repeated_rows
from mixmatch_jax.tabular.dates import DateOrder
from mixmatch_jax.tabular.encoding import Encoding
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.formulas import Formula
from mixmatch_jax.tabular.model import FORMAT
from mixmatch_jax.tabular.reading import MOST_NUMBERED_CLASSES, read_table
from mixmatch_jax.tabular.roles import as_frame, assign_roles
from mixmatch_jax.tabular.timeline import Span, Timeline
from mixmatch_jax.tabular.verdict import Standings, best_network, verdict
from mixmatch_jax.text import folded
from mixmatch_jax.training.locks import locked

_MOST_CLASSES = 1000


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study:
    """Each field is a flag of `mixmatch table`."""

    target: str
    task: Literal["classification", "regression"] | None = None
    time: str | None = None
    label_end: str | None = None
    horizon: Span | None = None
    embargo: Span = 0
    folds: int = 5
    numeric: Sequence[str] = ()
    categorical: Sequence[str] = ()
    ignore: Sequence[str] = ()
    derived: dict[str, str] = dataclasses.field(default_factory=dict)
    group: str | None = None
    window: Span | None = None
    bandwidth: float | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    seed: int = 0

    def run(self, path: epath.Path, workdir: epath.Path | None = None, quiet: bool = False) -> str:
        """Writes the workdir, and returns the report."""
        examples, classes, notes = self.read(path)
        identity = self._identity(examples, classes)
        workdir = workdir or epath.Path(f"runs/{path.stem}-table-{identity[:6]}")
        _check_workdir(workdir, identity)
        folds, final_fold = make_folds(examples, self.folds, self.embargo, self.seed)
        contest = self._contest(examples, final_fold[0])
        notes += [f"Not a feature: {name} ({reason})." for name, reason in contest.roles.ignored.items()]
        columns = Encoding.fit(examples.frame.iloc[final_fold[0]], contest.roles).columns
        if repeats := repeated_rows(examples, columns, [*folds, final_fold]):
            notes.append(
                f"Warning: {repeats:,} tested rows have a duplicate among their training rows. "
                "That flatters every model, and most those that memorise."
            )

        make_folder(workdir)
        with locked(workdir):
            write_atomically(workdir / outputs.DESCRIPTION, json.dumps({"format": FORMAT, "identity": identity}))
            with (
                warnings.catch_warnings(record=True) as caught,
                tqdm(desc="Fitting", total=(self.folds + 1) * len(contest.contenders), disable=quiet or None) as bar,
            ):
                scored, final_scored = contest.run(folds, bar.update), contest.run([final_fold], bar.update)
            notes += dict.fromkeys(f"Warning: {each.message}" for each in caught if each.category is UserWarning)
            standings, final = (Standings.of(each, examples.targets) for each in (scored, final_scored))
            chosen, sentences = best_network(standings), verdict(standings, final)
            model = final_scored.models[chosen]
            dataclasses.replace(model, classes=[classes[place] for place in model.classes]).save(
                workdir / outputs.MODEL
            )
            outputs.write_out_of_fold(workdir / "out_of_fold.csv", scored, final_scored, examples.targets, classes)
            summary = {"format": FORMAT, "identity": identity, "settings": dataclasses.asdict(self), "notes": notes}
            summary |= {
                "roles": contest.roles._asdict(),
                "alphas": scored.alphas,
                "model": chosen,
                "verdict": sentences,
            }
            summary |= {"folds": outputs.as_json(standings), "final": outputs.as_json(final)}
            report = outputs.report(examples, scored, final_scored, standings, final, summary)
            write_atomically(workdir / "report.txt", report + "\n")
            write_atomically(workdir / outputs.DESCRIPTION, json.dumps(summary, indent=2, default=str) + "\n")
        return f"{report}\n\nSaved {chosen}, the best network on the folds, and the predictions in {workdir}."

    def read(self, path: epath.Path) -> tuple[Examples, list[str], list[str]]:
        """Returns the examples, the names of the classes, and notes on the reading."""
        if self.folds < 2 or self.seed < 0:
            raise UserError("--folds must be at least 2, and --seed at least 0.")
        if not self.time and (self.label_end or self.horizon is not None or self.window is not None or self.embargo):
            raise UserError("--label_end, --horizon, --embargo and --window need the column of times: give --time.")
        times = [name for name in (self.time, self.label_end) if name]
        sources = [name for text in self.derived.values() for name in Formula(text).columns]
        features = [*self.numeric, *self.categorical, *sources, *filter(None, [self.group])]
        if leaked := {self.target, self.label_end} & {*features, *self.derived}:
            raise UserError(f"{leaked.pop()} is not known when a row is predicted, so it cannot serve as a feature.")
        text = [*self.categorical, *self.ignore, *[self.target] * (self.task == "classification")]
        required = list(dict.fromkeys([self.target, *times, *features, *self.ignore]))
        frame, notes = read_table(
            path,
            required,
            times=times,
            text=text,
            target=None if self.task else self.target,
            decimal=self.decimal,
            date_order=self.date_order,
        )
        targets, classes = self._targets(frame.pop(self.target))
        examples = Examples(as_frame(frame), targets, len(classes))
        if self.time:
            timeline = Timeline.of(frame, self.time, self.label_end, self.horizon, ~examples.is_labeled)
            examples = dataclasses.replace(examples, timeline=timeline)
        return examples, classes, notes

    def _targets(self, column: pd.Series) -> tuple[np.ndarray, list[str]]:
        is_numeric = column.dtype.kind in "iuf"
        is_whole = is_numeric and (column.dropna() % 1 == 0).all()
        if self.task == "regression" or (
            not self.task and is_numeric and not (is_whole and column.nunique() <= MOST_NUMBERED_CLASSES)
        ):
            if not is_numeric:
                raise UserError(f"For regression, the column {self.target!r} must hold numbers.")
            return column.replace([np.inf, -np.inf], np.nan).to_numpy(float, na_value=np.nan), []
        names = (
            (column.astype("Int64") if is_whole else column)
            .astype("string")
            .dropna()
            .str.replace(r"^(-?\d+)\.0+$", r"\1", regex=True)
        )
        spellings = {folded(name): name for name in reversed(names.value_counts().index)}  # The commonest wins.
        if not 2 <= len(spellings) <= _MOST_CLASSES:
            raise UserError(f"The column {self.target!r} has {len(spellings):,} classes, not 2 to {_MOST_CLASSES:,}.")
        classes = sorted(spellings, key=int if is_whole else None)
        places = {name: classes.index(folded(name)) for name in names.unique()}
        targets = names.map(places).reindex(column.index, fill_value=UNLABELED).to_numpy(int)
        return targets, [spellings[name] for name in classes]

    def _contest(self, examples: Examples, rows: np.ndarray) -> Contest:
        """Roles are settled once, on the rows outside the final test, so that every fold has the same."""
        ignore = [*self.ignore, *filter(None, [self.time, self.label_end])]
        given: dict[str, Any] = {"numeric": self.numeric, "categorical": self.categorical, "derived": self.derived}
        roles = assign_roles(examples.frame.iloc[rows], ignore=ignore, **given)
        settings = {
            name: getattr(self, name) for name in ("time", "label_end", "horizon", "embargo", "group", "window")
        }
        settings |= given | {"numeric": roles.numbers, "categorical": roles.categories}
        settings |= {"ignore": ignore + list(roles.ignored), "random_state": self.seed}
        if self.bandwidth is not None:
            if examples.classes:
                raise UserError("--bandwidth is for regression. If that is the task, give --task regression.")
            settings["bandwidth"] = self.bandwidth
        return Contest(examples, roles, settings)

    def _identity(self, examples: Examples, classes: list[str]) -> str:
        contents = (
            pd.util.hash_pandas_object(examples.frame, index=False).to_numpy().tobytes() + examples.targets.tobytes()
        )
        return hashlib.sha256(contents + repr((self, classes, list(examples.frame))).encode()).hexdigest()


def _check_workdir(workdir: epath.Path, identity: str) -> None:
    description = workdir / outputs.DESCRIPTION
    if description.exists():
        if identity not in description.read_text():
            raise UserError(f"{workdir} holds the results for another table or other flags. Choose another --workdir.")
    elif workdir.exists() and (not workdir.is_dir() or any(path.name != ".lock" for path in workdir.iterdir())):
        raise UserError(f"{workdir} is not empty. Choose another --workdir.")
