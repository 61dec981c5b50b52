"""A column as positions on an axis. Windows on it are fractions, so that no zoom loses a digit."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from m3lake.core.arrays import Floats, Ints
from m3lake.core.durations import DAY, NANOSECONDS_PER, SECOND
from m3lake.core.errors import LakeError
from m3lake.views.desk import raster
from m3lake.views.desk.ticks import Ticks, category_ticks, duration_ticks, number_ticks, time_ticks

# Keeps the outermost points clear of the chart's edge.
_MARGIN = Fraction(3, 100)
_NARROWEST_FLOATS = Fraction(1, 10**300)
# A browser's gestures are floats, so a pan, or a zoom in and out again, may fall just short of the whole window.
_NEARLY_ALL = 1 - Fraction(1, 10**6)


class Window(NamedTuple):
    low: Fraction
    high: Fraction


@dataclass(frozen=True)
class Axis:
    name: str
    values: Ints | Floats
    ticks: Callable[[Fraction, Fraction, int], Ticks]
    # A value stands at `value * unit + origin` on the axis. Times are all in nanoseconds there.
    unit: int
    origin: int
    whole_window: Window
    is_categories: bool

    def zoomed(self, window: Window, start: float, end: float) -> Window:
        """The part of `window` from `start` to `end`, where it spans 0 to 1, kept within the whole window."""
        whole, span = self.whole_window, window.high - window.low
        middle = window.low + span * (Fraction(start) + Fraction(end)) / 2
        narrowest = self._spacing(min(max(middle, whole.low), whole.high)) * (1 if self.is_categories else 4)
        half = max(span * abs(Fraction(end) - Fraction(start)), narrowest) / 2
        if 2 * half >= (whole.high - whole.low) * _NEARLY_ALL:
            return whole
        # Rounded far below a pixel, or the fractions would grow with every gesture.
        grain = Fraction(2) ** (math.frexp(half / 4)[1] - 40)
        half, middle = (round(length / grain) * grain for length in (half, middle))
        return Window(
            max(min(middle, whole.high - half) - half, whole.low), min(max(middle, whole.low + half) + half, whole.high)
        )

    def restored(self, ends: list[str]) -> Window:
        """The window that `described` gave for other points. The whole one, if that lies elsewhere or is unreadable."""
        try:
            low, high = (Fraction(*map(int, end.split("/", 1))) for end in ends)
        except (ValueError, ZeroDivisionError):
            return self.whole_window
        low, high = max(low, self.whole_window.low), min(high, self.whole_window.high)
        return self.zoomed(Window(low, high), 0, 1) if low < high else self.whole_window

    def pixels(self, window: Window, size: int) -> raster.Pixels:
        """For each point, its pixel among `size`, or `raster.OUTSIDE`."""
        low, high = ((end - self.origin) / self.unit for end in window)
        scale = size / (high - low)
        is_floats = self.values.dtype == np.float64
        place: Any = raster.place_floats if is_floats else raster.place_integers
        if is_floats:
            first, last = _float_at_least(low), -_float_at_least(-high)
        else:
            first, last = max(math.ceil(low), -(2**63)), min(math.floor(high), 2**63 - 1)
        pixels = np.full(len(self.values), raster.OUTSIDE, np.int16)
        if first <= last:
            place(
                self.values, first, last, float(scale), max(float((Fraction(first) - low) * scale), 0.0), size, pixels
            )
        return pixels

    def described(self, window: Window, most_marks: int) -> dict[str, Any]:
        """For the browser: marks from 0 to 1 along the window, and if it is zoomed, its exact ends."""
        marks, note = self.ticks(window.low, window.high, max(most_marks, 3)) if len(self.values) else Ticks([])
        span = window.high - window.low
        return {
            "name": self.name,
            "note": note,
            "zoom": [] if window == self.whole_window else list(map(str, window)),
            "marks": [(float((at - window.low) / span), text) for at, text in marks],
        }

    def _spacing(self, at: Fraction) -> Fraction:
        """From one value that the column can hold to the next."""
        if self.values.dtype == np.float64:
            return max(Fraction(math.ulp(_nearest_float(at))), _NARROWEST_FLOATS)
        return Fraction(self.unit)


def can_chart(dtype: pl.DataType) -> bool:
    return dtype.is_numeric() or dtype.is_temporal() or dtype in (pl.String, pl.Boolean)


def check_chartable(name: str, dtype: pl.DataType) -> None:
    if not can_chart(dtype):
        raise LakeError(
            f"Column {name!r} is {dtype}, which has no place on an axis. Choose numbers, times, text or true and false."
        )


def axis_of(column: pl.Series, timezone: str) -> Axis:
    """`column` holds no null."""
    dtype, unit, origin, names = column.dtype, 1, 0, None
    # How far the window reaches to each side of a constant.
    reach = Fraction(2)
    ticks: Callable[[Fraction, Fraction, int], Ticks]
    if dtype in (pl.String, pl.Boolean):
        names = pl.Series(["false", "true"]) if dtype == pl.Boolean else column.unique().sort()
        codes = column if dtype == pl.Boolean else column.cast(pl.Enum(names)).to_physical()
        values, ticks = codes.cast(pl.Int64).to_numpy(), partial(category_ticks, names=names)
    elif dtype.is_temporal():
        values = column.to_physical().cast(pl.Int64).to_numpy()
        unit, ticks = _time_scale(dtype, timezone)
        reach = Fraction(2 * max(unit, SECOND))
    elif dtype == pl.UInt64:
        values, origin = (column.to_numpy() ^ np.uint64(2**63)).view(np.int64), 2**63
        ticks = partial(number_ticks, whole=True)
    else:
        whole = dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)
        values, ticks = column.cast(pl.Int64 if whole else pl.Float64).to_numpy(), partial(number_ticks, whole=whole)
    # Numba would compile once for arrays that can be written, and once more for those that cannot.
    values.flags.writeable = False
    low, high = (
        Fraction(end.item()) * unit + origin for end in ((values.min(), values.max()) if len(values) else np.zeros(2))
    )
    if names is not None:
        low, high = Fraction(0), Fraction(max(len(names) - 1, 0))
        margin = max(high * _MARGIN, Fraction(1, 2))
    elif low == high and values.dtype == np.float64:
        margin = max(abs(low) * _MARGIN, _NARROWEST_FLOATS) if low else reach
    else:
        margin = max((high - low) * _MARGIN, _NARROWEST_FLOATS) if low < high else reach
    return Axis(column.name, values, ticks, unit, origin, Window(low - margin, high + margin), names is not None)


def _time_scale(dtype: pl.DataType, timezone: str) -> tuple[int, Callable[[Fraction, Fraction, int], Ticks]]:
    if isinstance(dtype, pl.Datetime):
        return NANOSECONDS_PER[dtype.time_unit], partial(time_ticks, timezone=dtype.time_zone and timezone)
    if isinstance(dtype, pl.Duration):
        return NANOSECONDS_PER[dtype.time_unit], duration_ticks
    if isinstance(dtype, pl.Date):
        return DAY, partial(time_ticks, timezone=None, finest=DAY)
    return 1, partial(time_ticks, timezone=None, dated=False)


def _float_at_least(bound: Fraction) -> float:
    nearest = _nearest_float(bound)
    return math.nextafter(nearest, math.inf) if nearest < bound else nearest


def _nearest_float(number: Fraction) -> float:
    largest = Fraction(sys.float_info.max)
    return float(min(max(number, -largest), largest))
