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
    "(customer|cust|client|user|patient|subject|participant|person|member|account|household|student|employee|player|"
    "speaker|device|company|firm|ticker|symbol|isin|cusip|permno|gvkey|sku|entity)(id|no|nbr|num|number|code|key|name)?"
)
_DATE_WORDS = {"date", "datetime", "timestamp", "datum", "fecha"}
_MOMENT_WORDS = {"time", "ts", "dt", "ds", "period", "timestep", "era"}
_LONGEST_CYCLES = {"month": 12, "quarter": 4, "week": 53, "day": 31}  # Larger values count on.
_LONGEST_CYCLES |= dict.fromkeys(("year", "yr", "fy", "fyear", "yearmonth"), 1800)
_QUALIFIERS = {"id", "idx", "index", "number", "num", "no", "fiscal", "trading", "calendar", "start", "end"}
_MONTHS = "january february march april may june july august september october november december"
_MONTH = f"({'|'.join(f'{name[:3]}({name[3:]})?' for name in _MONTHS.split())}|sept)\\.?"
_YEAR = r"(1[89]|20)\d\d"
_DATE_TEXT = re.compile(
    rf"([a-z]{{2,9}}\.?,? |\d\d?:\d\d\S* )?("  # A weekday or a time of day may come first.
    rf"{_YEAR}[-/. ] ?\d\d?[-/. ] ?\d\d?|\d\d?([-/. ]) ?\d\d?\4 ?({_YEAR}|\d\d)(?![\d.-])|"
    rf"{_YEAR}[01]\d[0-3]\d[t _]\d|{_YEAR}[-/ ]?([qwmh]\d\d?|{_MONTH})|{_YEAR}[-/._]\d\d?$|{_YEAR} ?[年년]|"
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
    words = [word for word in words_in(name) if word not in _QUALIFIERS]
    if holds_numbers(column):
        values = column.to_numpy(float, na_value=np.nan)
        return _counts_time(words, values[np.isfinite(values)])
    sample = column.dropna().pipe(lambda cells: cells.iloc[:: len(cells) // _SAMPLED + 1]).astype(str).str.strip()
    if sum(map(bool, map(_DATE_TEXT.match, sample))) > len(sample) / 2:
        return True
    if sample.str.fullmatch(r"\d+(\.\d+)?").all():  # A file's ignored columns are left as text.
        return _counts_time(words, pd.to_numeric(column, errors="coerce").dropna().to_numpy(float))
    is_named_so = _DATE_WORDS.intersection(words) or (
        len(words) == 1 and words[0] in {*_MOMENT_WORDS, *_LONGEST_CYCLES}
    )
    return bool(is_named_so and sample.str.contains(r"\d\D+\d|\d{4}").any())


def _counts_time(words: list[str], values: np.ndarray) -> bool:
    if not len(values) or (least := values.min()) == (most := values.max()):
        return False
    is_whole, word = (values == values.round()).all(), " ".join(words)
    if word in _DATE_WORDS | (_MOMENT_WORDS if is_whole else {"time"}):
        return True
    if word in _LONGEST_CYCLES:
        return bool(most > _LONGEST_CYCLES[word])
    is_stamp = any(_SECONDS_SINCE_1990[0] < least / unit < _SECONDS_SINCE_1990[1] for unit in (1, 1e3, 1e6, 1e9))
    if is_stamp and {"at", "time", "ts", "epoch", "unix", "created", "updated", *_DATE_WORDS}.intersection(words):
        return True
    if not is_whole or words[-2:] == ["to", "date"]:
        return False
    if _DATE_WORDS.intersection(words[:1] + words[-1:]) and not _LONGEST_CYCLES.keys() & set(words):
        return bool(most > 1)  # has_date is a flag.
    if least < 190001:
        return False
    months, days = np.divmod(values // 10.0 ** (len(f"{most:.0f}") - 8) if most > 210012 else 100 * values + 1, 100)
    in_calendar = (months >= 190001) & (months <= 210012) & (abs(months % 100 - 6.5) < 6) & (abs(days - 16) < 16)
    return bool(in_calendar.all() and len(np.unique(values)) > 3)  # As 202401, 20240131 or 2024013123.
