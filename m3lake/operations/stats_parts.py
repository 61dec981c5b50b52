"""Puts together the intervals of `stats` whose days were read by different tasks."""

import numpy as np

from m3lake.core.arrays import Columns, Floats, Ints


def whole_intervals(parts: Columns) -> Columns:
    """`parts` is one table's results, by symbol and time, and an interval's parts by day."""
    symbols, times = parts["symbol"], parts["time"]
    continues = (symbols[1:] == symbols[:-1]) & (times[1:] == times[:-1])
    if not continues.any():
        return parts
    starts = np.flatnonzero(np.append(True, ~continues))
    table = "quotes" if "quotes" in parts else "trades"
    whole = {"symbol": symbols[starts], "time": times[starts], table: np.add.reduceat(parts[table], starts)}
    # A mean of nothing is 0 / 0, and NaN stands for null.
    with np.errstate(invalid="ignore"):
        if table == "trades":
            return whole | _trades(parts, starts)
        return whole | _side(parts, "bid", starts) | _side(parts, "ask", starts)


def _side(parts: Columns, side: str, starts: Ints) -> Columns:
    counts, lows = parts[f"{side}_count"], np.fmin.reduceat(parts[f"{side}_min"], starts)
    lengths = np.diff(starts, append=len(counts))
    # Means are taken above the lowest price: at 700,000, their differences would lose half their digits.
    excesses = parts[f"{side}_min"] - lows.repeat(lengths) + parts[f"{side}_excess"]
    excess = _weighted_means(excesses, counts, starts)
    variances = parts[f"{side}_std"] ** 2 + (excesses - excess.repeat(lengths)) ** 2
    return {
        f"{side}_min": lows,
        f"{side}_max": np.fmax.reduceat(parts[f"{side}_max"], starts),
        f"{side}_mean": lows + excess,
        f"{side}_std": np.sqrt(_weighted_means(variances, counts, starts)),
        f"{side}_size_mean": _weighted_means(parts[f"{side}_size_mean"], counts, starts),
    }


def _trades(parts: Columns, starts: Ints) -> Columns:
    rows, priced = np.arange(len(parts["open"])), ~np.isnan(parts["open"])
    # An interval without a price takes the null that follows the last row.
    firsts = np.minimum.reduceat(np.where(priced, rows, len(rows)), starts)
    lasts = np.maximum.reduceat(np.where(priced, rows, -1), starts)
    return {
        "volume": np.add.reduceat(parts["volume"], starts),
        "open": np.append(parts["open"], np.nan)[firsts],
        "high": np.fmax.reduceat(parts["high"], starts),
        "low": np.fmin.reduceat(parts["low"], starts),
        "close": np.append(parts["close"], np.nan)[lasts],
        "vwap": _weighted_means(parts["vwap"], parts["volume"], starts),
    }


def _weighted_means(values: Floats, weights: Floats, starts: Ints) -> Floats:
    totals = np.add.reduceat(np.where(weights > 0, values * weights, 0), starts)
    return totals / np.add.reduceat(weights, starts)
