"""When each row is observed, and when its label is settled."""

import dataclasses
import datetime
import numbers
from typing import Any

import numpy as np
import pandas as pd

from mixmatch_jax.errors import UserError
from mixmatch_jax.tabular.features.frames import column_of

Span = int | str | datetime.timedelta | np.timedelta64  # A count of the table's dates, or a duration such as "5D".

_DAY = 86_400


@dataclasses.dataclass(frozen=True)
class Timeline:
    """Dates and times become seconds on the time column's own clock. In a column of numbers, each value is a date."""

    times: np.ndarray
    ends: np.ndarray  # Infinite where a label is not settled within the table.
    is_calendar: bool

    @classmethod
    def of(
        cls, frame: pd.DataFrame, time: Any, label_end: Any, horizon: Span | None, unlabeled: Any = False
    ) -> "Timeline":
        """A row that is `unlabeled` and has no label end counts as settled when it is observed."""
        if (label_end is None) == (horizon is None):
            raise UserError(
                "With a time, give exactly one of label_end and horizon, to say when a label is settled. "
                "If it is known on its own date, the horizon is 0."
            )
        moments = _moments(frame, time)
        is_calendar, times = moments.dtype.kind == "M", _as_numbers(moments)
        if np.isnan(times).any():
            raise UserError(f"The time is blank in row {np.isnan(times).argmax() + 1}.")
        timeline = cls(times, times, is_calendar)
        if horizon is not None:
            return dataclasses.replace(timeline, ends=timeline.moved(times, horizon, "horizon"))
        settled = _moments(frame, label_end)
        if (settled.dtype.kind == "M") != is_calendar or (is_calendar and bool(settled.dt.tz) != bool(moments.dt.tz)):
            raise UserError("The time and the label end must be of one kind: numbers, or dates with or without a zone.")
        ends = _as_numbers(settled.dt.tz_convert(moments.dt.tz) if is_calendar and moments.dt.tz else settled)
        if (early := ends < timeline.row_dates).any():
            raise UserError(f"The label of row {early.argmax() + 1} ends before that row's time.")
        return dataclasses.replace(timeline, ends=np.where(np.isnan(ends), np.where(unlabeled, times, np.inf), ends))

    @property
    def row_dates(self) -> np.ndarray:
        return self._dates_of(self.times)

    @property
    def dates(self) -> np.ndarray:
        return np.unique(self.row_dates)

    @property
    def horizon_in_dates(self) -> int:
        """The most dates over which any label runs."""
        known, dates = np.isfinite(self.ends), self.dates
        reached = np.searchsorted(dates, self.ends[known], side="right") - 1
        return int((reached - np.searchsorted(dates, self.row_dates[known])).max(initial=0))

    def take(self, rows: np.ndarray) -> "Timeline":
        return Timeline(self.times[rows], self.ends[rows], self.is_calendar)

    def settled_before(self, date: float, embargo: Span) -> np.ndarray:
        """Returns the rows that may be trained on, if testing starts on `date`."""
        return np.flatnonzero(self.ends < self.moved(np.array([date]), embargo, "embargo", direction=-1)[0])

    def holding_out(
        self, labeled: np.ndarray, share: float, embargo: Span, most_blocks: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Cuts the labelled rows into periods, and holds out the last dates of each. Returns training and held rows.

        The periods are so long that purging costs little. No training label overlaps a held one.
        """
        row_dates, gap = self.row_dates, self.horizon_in_dates + 1
        count = int(np.clip(share * len(self.dates) // (2 * gap), 1, most_blocks))
        is_training, is_held = np.ones(len(labeled), bool), np.zeros(len(labeled), bool)
        for period in range(1, count + 1):
            first, last = np.quantile(row_dates[labeled], [(period - share) / count, period / count], method="higher")
            is_held |= (held := labeled & (row_dates >= first) & (row_dates <= last))
            is_clear = self.times > self.ends[held].max() if period < count else np.zeros_like(held)
            is_clear[self.settled_before(first, embargo)] = True
            is_training &= is_clear
        return np.flatnonzero(is_training & ~is_held), np.flatnonzero(is_held)

    def moved(self, times: np.ndarray, span: Span, name: str, direction: int = 1) -> np.ndarray:
        if not isinstance(span, numbers.Integral) or isinstance(span, np.timedelta64):
            return times + direction * self._seconds(span, name)
        if span < 0:
            raise UserError(f"The {name} must be at least 0, not {span}.")
        dates = self.dates
        places = np.searchsorted(dates, self._dates_of(times)) + direction * int(span)
        return np.concatenate([[-np.inf], dates, [np.inf]])[(places + 1).clip(0, len(dates) + 1)]

    def in_windows(self, window: Span) -> np.ndarray:
        """Returns each row's time as a number of windows."""
        counts_dates = isinstance(window, numbers.Integral) and not isinstance(window, np.timedelta64)
        length = int(window) if counts_dates else self._seconds(window, "window")  # type: ignore[arg-type]
        if length <= 0:
            raise UserError(f"The window must be above 0, not {window}.")
        return (np.searchsorted(self.dates, self.row_dates) if counts_dates else self.times) / length

    def _dates_of(self, times: np.ndarray) -> np.ndarray:
        return times // _DAY * _DAY if self.is_calendar else times

    def _seconds(self, span: Any, name: str) -> float:
        # pandas would read a bare number as nanoseconds, and "1M" as a minute.
        doubtful = (
            isinstance(span, float) or str(span).strip()[-1:] in ("m", "M") or str(span).replace(".", "").isdigit()
        )
        try:
            seconds = np.nan if doubtful or not self.is_calendar else pd.Timedelta(span).total_seconds()
        except ValueError:
            seconds = np.nan
        if not seconds >= 0:
            duration = ', or a duration such as "30D" or "90min"' if self.is_calendar else ""
            raise UserError(f"The {name} must be a whole number of the table's dates{duration}, not {span!r}.")
        return float(seconds)


def _moments(frame: pd.DataFrame, column: Any) -> pd.Series:
    values = column_of(frame, column)
    if values.dtype.kind in "iufM":
        return values
    try:
        return (
            values.dt.to_timestamp()
            if isinstance(values.dtype, pd.PeriodDtype)
            else pd.to_datetime(values, format="ISO8601")
        )
    except (ValueError, TypeError):
        raise UserError(
            f"The column {values.name!r} must hold numbers, datetimes, or dates such as 2024-01-31."
        ) from None


def _as_numbers(moments: pd.Series) -> np.ndarray:
    if moments.dtype.kind == "M":
        moments = (moments.dt.tz_localize(None) - pd.Timestamp(0).as_unit("s")).dt.total_seconds()
    return np.asarray(moments.to_numpy(np.float64, na_value=np.nan))
