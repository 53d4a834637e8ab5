"""`mixmatch table`: from a file to a verdict, out-of-fold predictions and a model."""

import copy
import dataclasses
import hashlib
import json
import warnings
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from etils import epath
from tqdm.auto import tqdm

from mixmatch_jax.data import UNLABELED
from mixmatch_jax.data.table_options import FileOptions
from mixmatch_jax.errors import UserError
from mixmatch_jax.runs.locks import locked
from mixmatch_jax.settings import setting
from mixmatch_jax.support.storage import make_folder, write_atomically
from mixmatch_jax.support.text import folded
from mixmatch_jax.tabular.comparison import outputs
from mixmatch_jax.tabular.comparison.contest import MIXMATCH, MIXUP, Contest, Scored
from mixmatch_jax.tabular.comparison.verdict import Standings, best_network, verdict
from mixmatch_jax.tabular.estimators import MixupRegressor, may_mark_unlabeled
from mixmatch_jax.tabular.examples import Examples, Split
from mixmatch_jax.tabular.features.formulas import Formula
from mixmatch_jax.tabular.features.frames import as_frame
from mixmatch_jax.tabular.features.roles import Roles, assign_roles
from mixmatch_jax.tabular.folds import make_folds
from mixmatch_jax.tabular.io.files import MOST_NUMBERED_CLASSES, read_table
from mixmatch_jax.tabular.model import FORMAT
from mixmatch_jax.tabular.remarks import remarks_on, without_wild_targets
from mixmatch_jax.tabular.structure import find_structure, refuse_dates
from mixmatch_jax.tabular.timeline import Span, Timeline

_MOST_CLASSES = 1000
_FORMAT_1_FLAGS: tuple[str, ...] = ("target", "task", "time", "label_end", "horizon", "embargo", "folds", "numeric")
_FORMAT_1_FLAGS += ("categorical", "ignore", "derived", "group", "window", "bandwidth", "decimal", "date_order", "seed")


def _as_the_estimators(name: str) -> Any:
    return copy.copy(MixupRegressor.__dataclass_fields__[name])


class Read(NamedTuple):
    """What a study reads from its file."""

    examples: Examples
    classes: list[str]
    notes: list[str]


@dataclasses.dataclass(frozen=True, kw_only=True)
class Study(FileOptions):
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
    entity: str | None = _as_the_estimators("entity")
    independent_rows: bool = _as_the_estimators("independent_rows")
    minus_one: Literal["class", "unlabeled"] | None = setting(None, "What a target of -1 is, beside 0 and 1.")
    seed: int = setting(0, "Of the folds and the networks.", at_least=0)

    def run(self, path: epath.Path, workdir: epath.Path | None = None, quiet: bool = False) -> str:
        """Writes the workdir, and returns the report."""
        examples, classes, notes = self.read(path)
        identity = self._identity(examples, classes)
        workdir = workdir or epath.Path(f"runs/{path.stem}-table-{identity[:6]}")
        _check_workdir(workdir, identity)
        contest, folds, final_fold = self.prepare(examples, notes)
        examples = contest.examples

        make_folder(workdir)
        with locked(workdir):
            write_atomically(workdir / outputs.DESCRIPTION, json.dumps({"format": FORMAT, "identity": identity}))
            with (
                warnings.catch_warnings(record=True) as caught,
                tqdm(desc="Fitting", total=(self.folds + 1) * len(contest.contenders), disable=quiet or None) as bar,
            ):
                scored, final_scored = contest.run(folds, bar.update), contest.run([final_fold], bar.update)
                standings, final = (Standings.of(each, examples.targets) for each in (scored, final_scored))
                # The newest rows may be unlike all before them, so they alone must not choose the length.
                model = contest.fit_network(chosen := best_network(standings), examples, spread_validation=True).model_
            said = (each for each in caught if each.category is UserWarning)  # A `Remark` is in the notes already.
            notes += dict.fromkeys(f"Warning: {each.message}" for each in said)
            sentences = verdict(standings, final, _idle(contest, scored))
            dataclasses.replace(model, classes=[classes[i] for i in model.classes]).save(workdir / outputs.MODEL)
            outputs.write_out_of_fold(workdir / "out_of_fold.csv", scored, final_scored, examples, classes)
            keys = [*filter(None, [self.time, self.entity]), *contest.roles.ignored]
            summary = {"format": FORMAT, "identity": identity, "settings": dataclasses.asdict(self), "notes": notes}
            summary |= dict(roles=contest.roles._asdict(), alphas=scored.alphas, model=chosen, verdict=sentences)
            summary |= {"keys": keys, "folds": outputs.as_json(standings), "final": outputs.as_json(final)}
            report = outputs.report(examples, scored, final_scored, standings, final, summary)
            write_atomically(workdir / "report.txt", report + "\n")
            write_atomically(workdir / outputs.DESCRIPTION, json.dumps(summary, indent=2, default=str) + "\n")
        saved = f"Saved {chosen}, the best network on the folds, refitted on every labelled row"
        return f"{report}\n\n{saved}, and the predictions in {workdir}."

    def read(self, path: epath.Path) -> Read:
        if not self.time and (self.label_end or self.horizon is not None or self.window is not None or self.embargo):
            raise UserError("--label_end, --horizon, --embargo and --window need the column of times: give --time.")
        times, entities = [name for name in (self.time, self.label_end) if name], [*filter(None, [self.entity])]
        sources = [name for text in self.derived.values() for name in Formula(text).columns]
        features = [*self.numeric, *self.categorical, *sources, *filter(None, [self.group])]
        if leaked := {self.target, self.label_end} & {*features, *self.derived}:
            raise UserError(f"{leaked.pop()} is not known when a row is predicted, so it cannot serve as a feature.")
        frame, notes = read_table(
            path,
            list(dict.fromkeys([self.target, *times, *features, *self.ignore, *entities])),
            times=times,
            text=[*self.categorical, *self.ignore, *entities, *[self.target] * (self.task == "classification")],
            target=self.target,
            target_may_be_classes=not self.task,
            options=self,
        )
        targets, classes = self._targets(frame.pop(self.target))
        examples = Examples(as_frame(frame), targets, len(classes))
        if self.time:
            timeline = Timeline.of(frame, self.time, self.label_end, self.horizon, ~examples.is_labeled)
            examples = dataclasses.replace(examples, timeline=timeline)
        return Read(examples, classes, notes)

    def prepare(self, examples: Examples, notes: list[str]) -> tuple[Contest, list[Split], Split]:
        """Returns the contest, its folds and its final test, which follow the table's structure. It adds to `notes`."""
        examples, wild = without_wild_targets(examples)
        if not self.time:
            roles = self._roles(examples.frame)
            if not self.independent_rows:
                refuse_dates(examples.frame, "--")
            fewest, insist = self.folds + 1, not self.independent_rows
            groups, joined = find_structure(examples, roles, self.entity, fewest=fewest, insist=insist, prefix="--")
            examples, wild = dataclasses.replace(examples, groups=groups), wild + joined
        folds, final = make_folds(examples, self.folds, self.embargo, self.seed)
        # Roles are settled on the rows outside the final test, so that every fold has the same.
        roles = self._roles(examples.frame.iloc[final[0]])
        notes += [f"Not a feature: {name} ({reason})." for name, reason in roles.ignored.items()]
        notes += wild + remarks_on(examples.frame, roles, self.categorical)
        has_blanks = bool(examples.classes) and any(not examples.is_labeled[train].all() for train, _ in folds)
        return Contest(examples, roles, self._settings(examples, roles), has_blanks), folds, final

    def _targets(self, column: pd.Series) -> tuple[np.ndarray, list[str]]:
        is_numeric = column.dtype.kind in "iuf"
        is_whole = is_numeric and (column.dropna() % 1 == 0).all() and column.abs().max() < 2**53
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
        if not self.minus_one and may_mark_unlabeled(names):
            raise UserError(
                f"In the column {self.target!r}, -1 may be a class or mark unlabelled rows. Give --minus_one class or "
                "--minus_one unlabeled."
            )
        names = names[names != str(UNLABELED)] if self.minus_one == "unlabeled" else names
        spellings = {folded(name): name for name in reversed(names.value_counts().index)}  # The commonest wins.
        if not 2 <= len(spellings) <= _MOST_CLASSES:
            raise UserError(f"The column {self.target!r} has {len(spellings):,} classes, not 2 to {_MOST_CLASSES:,}.")
        classes = sorted(spellings, key=int if is_whole else None)
        places = {name: classes.index(folded(name)) for name in names.unique()}
        targets = names.map(places).reindex(column.index, fill_value=UNLABELED).to_numpy(int)
        return targets, [spellings[name] for name in classes]

    def _roles(self, frame: pd.DataFrame) -> Roles:
        given: dict[str, Any] = {"numeric": self.numeric, "categorical": self.categorical, "derived": self.derived}
        return assign_roles(
            frame, ignore=[*self.ignore, *filter(None, [self.time, self.label_end, self.entity])], **given
        )

    def _settings(self, examples: Examples, roles: Roles) -> dict[str, Any]:
        """For the estimators, which need not find the structure again."""
        passed = ("time", "label_end", "horizon", "embargo", "group", "window", "derived")
        settings = {name: getattr(self, name) for name in passed}
        settings |= dict(numeric=roles.numbers, categorical=roles.categories, independent_rows=True)
        settings |= dict(ignore=[*self.ignore, *filter(None, [self.entity]), *roles.ignored], random_state=self.seed)
        if self.bandwidth is not None:
            if examples.classes:
                raise UserError("--bandwidth is for regression. If that is the task, give --task regression.")
            settings["bandwidth"] = self.bandwidth
        return settings

    def _identity(self, examples: Examples, classes: list[str]) -> str:
        contents = (
            pd.util.hash_pandas_object(examples.frame, index=False).to_numpy().tobytes() + examples.targets.tobytes()
        )
        # A flag that format 1 lacks counts only if it is given, so that its workdirs keep their identity.
        later = [name for name, value in vars(self).items() if name not in _FORMAT_1_FLAGS and value]
        flags = ", ".join(f"{name}={getattr(self, name)!r}" for name in (*_FORMAT_1_FLAGS, *later))
        return hashlib.sha256(contents + f"(Study({flags}), {classes}, {list(examples.frame)})".encode()).hexdigest()


def _idle(contest: Contest, scored: Scored) -> dict[str, str]:
    """Says why a method had nothing to work with."""
    idle = {}
    if all(alpha is None for alpha in scored.alphas):
        idle[MIXUP] = "no fold had both rows that may mix and inner validation to try it on"
    if contest.examples.classes and not contest.examples.is_labeled.all() and not contest.with_mixmatch:
        idle[MIXMATCH] = "no fold trains on an unlabelled row, as they all come too late or belong to the final test"
    return idle


def _check_workdir(workdir: epath.Path, identity: str) -> None:
    description = workdir / outputs.DESCRIPTION
    if description.exists():
        if identity not in description.read_text():
            raise UserError(f"{workdir} holds the results for another table or other flags. Choose another --workdir.")
    elif workdir.exists() and (not workdir.is_dir() or any(path.name != ".lock" for path in workdir.iterdir())):
        raise UserError(f"{workdir} is not empty. Choose another --workdir.")
