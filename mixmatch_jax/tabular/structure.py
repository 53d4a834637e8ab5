"""Which rows depend on each other, so that no split may part them. docs/tables.md states the rules."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from mixmatch_jax.errors import UserError
from mixmatch_jax.support.text import folded
from mixmatch_jax.tabular.examples import Examples
from mixmatch_jax.tabular.features.frames import as_numbers, column_of, levels_of
from mixmatch_jax.tabular.features.keys import holds_numbers, is_named_like_an_entity, is_time
from mixmatch_jax.tabular.features.roles import Roles

_FEWEST_IF_NAMED, _FEWEST_BY_LABELS = 5, 20
_MOST_NUMBERS_TRIED = 200
_CHANCE_FACTOR = 10


class Structure(NamedTuple):
    """What keeps a table's rows together."""

    groups: np.ndarray | None  # A number for each row.
    notes: list[str]


def refuse_dates(frame: pd.DataFrame, prefix: str = "") -> None:
    """Stops for a table with times, whatever role they were given."""
    names = set(map(folded, frame.columns))
    for name, column in (*frame.items(), *levels_of(frame).items()):
        if not (is_time(name, column) or (folded(name) == "month" and "year" in names)):
            continue
        raise UserError(
            f"The column {name!r} holds times, and rows that are near in time would leak across shuffled splits. Give "
            f"{prefix}time {name} with the label's {prefix}horizon or {prefix}label_end, or, if the rows have nothing "
            f"to do with each other, {prefix}independent_rows."
        )


def find_structure(
    examples: Examples, roles: Roles, entity: Any, *, fewest: int, insist: bool, prefix: str = ""
) -> Structure:
    """Joins the rows of each entity, and exact duplicates.

    Args:
        examples: Any groups that they have already are the entities.
        roles: Of their columns.
        entity: The column of entities. With None, they are found by rule.
        fewest: The groups that the splits need.
        insist: Stop if entities that were found by rule leave fewer. Otherwise they are passed over, with a note.
        prefix: What goes before a setting's name in a message.
    """
    frame, labeled = examples.frame, examples.is_labeled
    links = {"groups": examples.groups} if examples.groups is not None else {}
    links |= {} if entity is None else {str(entity): pd.factorize(column_of(frame, entity))[0]}
    is_given, groups, notes = bool(links), np.arange(len(frame)), []
    for name, codes in (links or _entities(examples, roles)).items():
        if _can_be_split((joined := _joined(groups, codes))[labeled], fewest):
            groups = joined
            notes.append(f"Rows that share {name} stay together, in {len(np.unique(groups)):,} groups.")
        elif is_given or insist:
            cure = f"Name the entity with {prefix}entity, or give {prefix}independent_rows."
            raise UserError(
                f"Rows that share {name} must stay together, but that leaves one large group or fewer than {fewest}. "
                + ("Use fewer folds, or finer groups." if is_given else cure)
            )
        else:
            notes.append(f"Rows that share {name} are too many to stay together.")
    if (copies := _duplicates(frame, roles)) is not None:
        joined, count = _joined(groups, copies), len(frame) - len(np.unique(copies))
        is_kept = _can_be_split(joined[labeled], fewest)
        groups = joined if is_kept else groups
        notes.append(f"{count:,} rows duplicate others, {'and stay' if is_kept else 'too many to stay'} with them.")
    return Structure(groups if len(np.unique(groups)) < len(groups) else None, notes)


def _entities(examples: Examples, roles: Roles) -> dict[str, np.ndarray]:
    """Returns the codes of each column whose values recur, and that is an identifier by its name or by its labels."""
    frame, found = examples.frame, {}
    skipped = set(roles.numbers) if len(roles.numbers) > _MOST_NUMBERS_TRIED else set()
    suspects = {name: frame[name] for name in frame.columns if name not in skipped or is_named_like_an_entity(name)}
    for name, column in (suspects | levels_of(frame)).items():
        is_named, is_number = is_named_like_an_entity(name), holds_numbers(column)
        if is_number and not is_named and (column.iloc[:100].dropna() % 1).any():
            continue
        codes, values = pd.factorize(column, sort=is_number)
        if len(values) in (0, 1, (codes >= 0).sum()):
            continue
        may_be_one = is_named or len(values) >= _FEWEST_BY_LABELS
        if (is_named and len(values) >= _FEWEST_IF_NAMED) or (may_be_one and _settles_the_label(codes, examples)):
            found[name] = codes
    return found


def _settles_the_label(codes: np.ndarray, examples: Examples) -> bool:
    """True if rows that share a value nearly always share their label, while the next value says nothing of it."""
    known = np.flatnonzero(examples.is_labeled & (codes >= 0))
    known = np.random.default_rng(0).permutation(known)  # A table may be sorted by its label.
    order = np.argsort(codes[known], kind="stable")
    targets, are_fellows = examples.targets[known][order], np.diff(codes[known][order]) == 0
    if are_fellows.sum() < 2 * _CHANCE_FACTOR or are_fellows.all():
        return False
    if examples.classes:
        gaps, by_chance = np.diff(targets) != 0, 1 - np.square(np.bincount(targets) / len(targets)).sum()
    else:
        gaps, by_chance = np.abs(np.diff(targets)), targets.std()
    return bool(gaps[are_fellows].mean() < by_chance / _CHANCE_FACTOR and gaps[~are_fellows].mean() > by_chance / 2)


def _duplicates(frame: pd.DataFrame, roles: Roles) -> np.ndarray | None:
    """Returns a code for each row's features, unless none recurs, or the features allow so few rows that some must."""
    categories = [pd.factorize(frame[name].astype(str))[0] for name in roles.categories]
    values = np.nan_to_num(
        np.column_stack([as_numbers(frame, roles.numbers), *categories]) + 0.0, nan=np.pi, copy=False
    )
    bits, factors = values.view(np.uint64), np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype="u8")
    codes, distinct = pd.factorize((bits ^ bits >> 32) @ (factors | 1))
    if len(distinct) == len(frame):
        return None
    possible = 1
    for column in values.T:
        if (possible := possible * len(pd.unique(column))) > _CHANCE_FACTOR * len(frame):
            return np.asarray(codes)
    return None


def _joined(groups: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Returns groups in which rows with the same code are together too. A code of -1 is blank."""
    known, size = codes >= 0, 2 * len(groups)
    graph = sparse.coo_array((np.ones(known.sum()), (groups[known], len(groups) + codes[known])), (size, size))
    return np.asarray(pd.factorize(sparse.csgraph.connected_components(graph, directed=False)[1][groups])[0])


def _can_be_split(groups: np.ndarray, fewest: int) -> bool:
    sizes = np.unique(groups, return_counts=True)[1]
    return bool(len(sizes) >= fewest and sizes.max() <= 0.75 * len(groups))
