"""The columns that say when a row is, or whose it is. docs/tables.md states the rules."""

import re

import numpy as np
import pandas as pd
from pandas.api import types

from mixmatch_jax.data.vocabulary import words_in

IDENTIFIER_NAME = re.compile(
    r"(?i:(^|[\W_])(id|uuid|guid)$|^(id[\W_]|index$|row[\W_]?(number|no)?$|unnamed: ))|[a-z]I[dD]$"
)
_ENTITY_NAME = re.compile(
    "(customer|client|user|patient|subject|participant|person|member|account|household|student|employee|player|"
    "speaker|device|company|firm|ticker|symbol|isin|cusip|permno|gvkey|entity)(id|no|num|number|code|key|name)?"
)
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha"}
_MOMENT_WORDS = {"time", "ts", "dt", "ds", "period", "timestep", "era"}
_LONGEST_CYCLES = {"month": 12, "quarter": 4, "week": 53, "day": 31, "year": 1800}  # Larger values count on.
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-zé]*\\.?"
_YEAR = r"(1[89]|20)\d\d"
_DATE_TEXT = re.compile(
    rf"([a-z]{{2,9}}\.?,? |\d\d?:\d\d\S* )?("  # A weekday or a time of day may come first.
    rf"{_YEAR}[-/. ] ?\d\d?[-/. ] ?\d\d?|\d\d?([-/. ]) ?\d\d?\4 ?({_YEAR}|\d\d)(?![\d.-])|"
    rf"{_YEAR}[01]\d[0-3]\d[t _]\d|{_YEAR}[-/ ]?([qwmh]\d\d?|{_MONTH})|{_YEAR}[-/.]\d\d?$|{_YEAR} ?[年년]|"
    rf"(q\d|\d\d?)[-/. ]{_YEAR}$|[0-3]\d[0-3]\d{_YEAR}$|\d\d?\w{{0,2}}\.? (de )?[^\W\d]{{3,}}\.? (de )?{_YEAR}|"
    rf"(\d\d?(st|nd|rd|th)?[-/. ]?)?{_MONTH}[-/. ']*\d\d?)",
    re.IGNORECASE,
)
_SAMPLED = 100
_SECONDS_SINCE_1990 = (6.3e8, 2.6e9)


def holds_numbers(column: pd.Series) -> bool:
    """True for numbers of any type but bool."""
    if types.is_object_dtype(column):
        return types.infer_dtype(column) in ("floating", "integer", "mixed-integer-float", "decimal", "empty")
    return bool(types.is_numeric_dtype(column) and not types.is_bool_dtype(column))


def is_named_like_an_entity(name: str) -> bool:
    """True for customer_id, and also for Patient and userName."""
    return bool(IDENTIFIER_NAME.search(name) or _ENTITY_NAME.fullmatch("".join(words_in(name))))


def is_time(name: str, column: pd.Series) -> bool:
    """True for a column that places rows in time. A bare month, weekday or hour does not, as it comes round again."""
    if column.dtype.kind == "M" or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if column.dtype.kind in "bm":
        return False
    if not holds_numbers(column):
        sample = column.dropna().pipe(lambda cells: cells.iloc[:: len(cells) // _SAMPLED + 1]).astype(str).str.strip()
        is_named_so = bool(_DATE_WORDS & set(words_in(name))) and sample.str.contains(r"\d\D+\d|\d{4}").any()
        return bool(is_named_so or sum(map(bool, map(_DATE_TEXT.match, sample))) > len(sample) / 2)
    values = column.to_numpy(float, na_value=np.nan)
    return _counts_time(words_in(name), values[np.isfinite(values)])


def _counts_time(words: list[str], values: np.ndarray) -> bool:
    if not len(values) or (least := values.min()) == (most := values.max()):
        return False
    is_whole = (values == values.round()).all()
    if len(words) == 1 and words[0] in _DATE_WORDS | (_MOMENT_WORDS if is_whole else {"time"}):
        return True
    if not is_whole or words[-2:] == ["to", "date"]:
        return False
    if words and (cycle := _LONGEST_CYCLES.get(words[0])) and set(words[1:]) <= {"id", "index", "number", "no"}:
        return bool(most > cycle)
    if _DATE_WORDS.intersection(words[:1] + words[-1:]) and not _LONGEST_CYCLES.keys() & set(words):
        return bool(most > 1)  # has_date is a flag.
    if least < 190001:
        return False
    if {"at", "time", "ts", "epoch", "created", "updated"}.intersection(words):
        return any(_SECONDS_SINCE_1990[0] < least / unit < _SECONDS_SINCE_1990[1] for unit in (1, 1e3, 1e6, 1e9))
    months, days = np.divmod(values if most > 210012 else 100 * values + 1, 100)  # As 20240131, or as 202401.
    in_calendar = (months >= 190001) & (months <= 210012) & (abs(months % 100 - 6.5) < 6) & (abs(days - 16) < 16)
    return bool(in_calendar.all() and np.ptp(months) and len(np.unique(values)) > 3)
