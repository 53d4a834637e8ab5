"""`mixmatch table`: from a file to a verdict, out-of-fold predictions and a model."""

import copy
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
from mixmatch_jax.runs.locks import locked
from mixmatch_jax.settings import check_settings, setting
from mixmatch_jax.support.storage import make_folder, write_atomically
from mixmatch_jax.support.text import folded
from mixmatch_jax.tabular.comparison import outputs
from mixmatch_jax.tabular.comparison.contest import Contest, repeated_rows
from mixmatch_jax.tabular.comparison.verdict import Standings, best_network, verdict
from mixmatch_jax.tabular.estimators import MixupRegressor
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.features.encoding import Encoding
from mixmatch_jax.tabular.features.formulas import Formula
from mixmatch_jax.tabular.features.roles import as_frame, assign_roles
from mixmatch_jax.tabular.folds import make_folds
from mixmatch_jax.tabular.io.cells import DecimalMark
from mixmatch_jax.tabular.io.dates import DateOrder
from mixmatch_jax.tabular.io.files import MOST_NUMBERED_CLASSES, read_table
from mixmatch_jax.tabular.model import FORMAT
from mixmatch_jax.tabular.timeline import Span, Timeline

_MOST_CLASSES = 1000


def _as_the_estimators(name: str) -> Any:
    return copy.copy(MixupRegressor.__dataclass_fields__[name])


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study:
    """Each field is a flag of `mixmatch table`."""

    target: str = setting(dataclasses.MISSING, "What to predict. Blank means unlabelled.", metavar="COLUMN")
    task: Literal["classification", "regression"] | None = setting(None, "(default: by the target's values)")
    time: str | None = _as_the_estimators("time")
    label_end: str | None = _as_the_estimators("label_end")
    horizon: Span | None = _as_the_estimators("horizon")
    embargo: Span = _as_the_estimators("embargo")
    folds: int = setting(5, "Besides the final test.", at_least=2)
    numeric: Sequence[str] = _as_the_estimators("numeric")
    categorical: Sequence[str] = _as_the_estimators("categorical")
    ignore: Sequence[str] = _as_the_estimators("ignore")
    derived: dict[str, str] = setting({}, "Such as pe=price/earnings.", metavar="NAME=FORMULA")
    group: str | None = _as_the_estimators("group")
    window: Span | None = _as_the_estimators("window")
    bandwidth: float | None = _as_the_estimators("bandwidth")
    decimal: DecimalMark | None = setting(None, "The decimal mark, if the file leaves it open.")
    date_order: DateOrder | None = setting(None, "Likewise for dates such as 01/02/03.")
    seed: int = setting(0, "Of the folds and the networks.", at_least=0)

    def __post_init__(self) -> None:
        check_settings(self)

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
            dataclasses.replace(model, classes=[classes[i] for i in model.classes]).save(workdir / outputs.MODEL)
            outputs.write_out_of_fold(workdir / "out_of_fold.csv", scored, final_scored, examples.targets, classes)
            summary = {"format": FORMAT, "identity": identity, "settings": dataclasses.asdict(self), "notes": notes}
            summary |= dict(roles=contest.roles._asdict(), alphas=scored.alphas, model=chosen, verdict=sentences)
            summary |= {"folds": outputs.as_json(standings), "final": outputs.as_json(final)}
            report = outputs.report(examples, scored, final_scored, standings, final, summary)
            write_atomically(workdir / "report.txt", report + "\n")
            write_atomically(workdir / outputs.DESCRIPTION, json.dumps(summary, indent=2, default=str) + "\n")
        return f"{report}\n\nSaved {chosen}, the best network on the folds, and the predictions in {workdir}."

    def read(self, path: epath.Path) -> tuple[Examples, list[str], list[str]]:
        """Returns the examples, the names of the classes, and notes on the reading."""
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
