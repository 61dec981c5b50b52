"""Draws the requests of one run of a benchmark from a seed."""

import datetime as dt
import zlib
from dataclasses import dataclass
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from m3lake.bench.suites import SPEC, Benchmark, benchmark_named
from m3lake.bench.survey import Survey, survey_of
from m3lake.core.arguments import whole_number
from m3lake.core.arrays import Ints
from m3lake.core.clock import date_of
from m3lake.core.durations import DAY, HOUR, MINUTE, SECOND
from m3lake.core.errors import LakeError
from m3lake.core.quantities import counted
from m3lake.lake import Lake

Arguments = dict[str, Any]

_VWAB_START = 10 * HOUR
# With heavy overlap, all clients draw from this many times the symbols and dates that one of them needs.
_POOL_FACTOR = 2
_EPOCH = dt.datetime(1970, 1, 1, tzinfo=dt.UTC)


@dataclass(frozen=True)
class Request:
    """`getattr(lake, operation)(**arguments, engine=...)` answers it.

    Symbols and exchanges are lists, dates are `datetime.date`, instants are zoned `datetime`s and times of day
    are "HH:MM". High bid's `start` and `end` are dates, both included.
    """

    operation: str
    arguments: Arguments

    def answer(self, lake: Lake, engine: str) -> Any:
        return getattr(lake, self.operation)(**self.arguments, engine=engine)


def draw_requests(lake: Lake, benchmark_id: str, *, seed: int = 0, run: int = 0) -> list[Request]:
    """One request for each client. The same lake, ID, seed and run always give the same requests."""
    benchmark = benchmark_named(benchmark_id)
    if benchmark.workload.operation == "write":
        raise LakeError(f"{benchmark_id} generates ticks, so it has no request. Run it with m3lake.bench.run.")
    return Draw(survey_of(lake), benchmark, whole_number("seed", seed, 0), whole_number("run", run, 0)).requests


class Draw:
    """The requests of one run, and the ways in which the lake made them smaller than the workload asks."""

    def __init__(self, survey: Survey, benchmark: Benchmark, seed: int, run: int) -> None:
        self._survey = survey
        self._workload = workload = benchmark.workload
        self._clients = benchmark.clients
        name = zlib.crc32((workload.repeats or workload.name).encode())
        self._random = np.random.default_rng([seed, run, name, benchmark.clients])
        self.cuts: list[str] = []
        self._days = self._days_to_draw_from()
        drawn: list[Arguments] = getattr(self, f"_{workload.operation}")()
        self.requests = [Request(workload.operation, arguments) for arguments in drawn]

    def _high_bid(self) -> list[Arguments]:
        dates = {"start": date_of(self._days[0]), "end": date_of(self._days[-1])}
        return [{"symbols": basket, **dates} for basket in self._baskets()]

    def _vwab(self) -> list[Arguments]:
        opens, closes = self._survey.session
        length = self._minutes_within(closes - opens) * MINUTE
        start = max(opens, min(_VWAB_START, closes - length))
        return self._over_dates(start, start + length)

    def _volume_curve(self) -> list[Arguments]:
        return self._over_dates(*self._survey.session)

    def _snapshot(self) -> list[Arguments]:
        days, times = self._random.choice(self._days, self._clients), self._times_of_day(self._clients)
        return [
            {"symbols": basket, "at": self._moment(day, time)}
            for basket, day, time in zip(self._baskets(), days, times, strict=True)
        ]

    def _stats(self) -> list[Arguments]:
        workload, survey = self._workload, self._survey
        shared: Arguments = {"symbols": None}
        if workload.symbols == "high-volume":
            shared["symbols"] = survey.names(survey.symbol_classes[0])
        offset = 0
        if workload.every:
            shared["every"] = workload.every
            offset = int(self._random.integers(1, 60)) * SECOND
        exchanges = self._random.permutation(survey.exchanges_on(self._days)).tolist()
        shares = [len(range(nth, self._clients, len(exchanges))) for nth in range(len(exchanges))]
        spans = [self._spans(share, offset) for share in shares if share]
        drawn = []
        for client in range(self._clients):
            turn, nth = divmod(client, len(exchanges))
            start, end = spans[nth][turn]
            drawn.append({**shared, "start": start, "end": end, "exchanges": [exchanges[nth]]})
        return drawn

    def _spans(self, count: int, offset: int) -> list[tuple[dt.datetime, dt.datetime]]:
        """Different stretches of trading minutes, each from before one close until after the next open."""
        opens, closes = self._survey.session
        if len(self._days) == 1:
            self._cut("one date, so the range spans no night")
            minutes, day = self._minutes_within(closes - opens), self._days[0]
            starts = self._choose(np.arange(max((closes - opens) // MINUTE - minutes, 1)), count)
            return [
                (self._moment(day, start), self._moment(day, start + minutes * MINUTE))
                for start in opens + starts * MINUTE + offset
            ]
        minutes = max(self._minutes_within(closes - opens), 2)
        chosen = self._choose(np.arange((len(self._days) - 1) * (minutes - 1)), count)
        return [
            (
                self._moment(self._days[night], closes - (before + 1) * MINUTE + offset),
                self._moment(self._days[night + 1], opens + (minutes - before - 1) * MINUTE + offset),
            )
            for night, before in zip(*np.divmod(chosen, minutes - 1), strict=True)
        ]

    def _theoretical_pnl(self) -> list[Arguments]:
        workload, survey = self._workload, self._survey
        walked = self._date_count()
        opens, closes = survey.session
        drawn = []
        for _ in range(self._clients):
            symbols = self._random.permutation(self._mixed(workload.orders))
            days = self._random.choice(self._days[: len(self._days) - walked + 1], workload.orders)
            times = self._times_of_day(workload.orders)
            days_ahead = walked - (times - opens) / (closes - opens)
            # Short of all that lies ahead, since a day's volume varies.
            days_taken = days_ahead * self._random.uniform(0.1, 0.9, workload.orders)
            sizes = survey.daily_volume[symbols] * days_taken / max(workload.multiples)
            instants = np.array([survey.clock.start_of(day) for day in days]) + times
            orders = {
                "symbol": survey.names(symbols),
                "time": pl.Series(instants).cast(survey.clock.time_type),
                "size": np.where(sizes >= 1, sizes.round(), sizes),
            }
            drawn.append({"orders": pl.DataFrame(orders), "multiples": workload.multiples, "days": walked})
        return drawn

    def _nbbo(self) -> list[Arguments]:
        count = self._date_count()
        return [
            {"symbols": basket, "dates": sorted(map(date_of, self._choose(self._days, count)))}
            for basket in self._baskets()
        ]

    def _write_nbbo(self) -> list[Arguments]:
        return [{"dates": [date_of(self._days[-1])]}]

    _write = _write_nbbo

    def _days_to_draw_from(self) -> Ints:
        workload = self._workload
        days = self._survey.days_of(workload)
        wanted = workload.last_dates or SPEC["dates_in_a_year"] * len(workload.years)
        if len(days) < wanted and not workload.writes:
            years = "a year" if len(workload.years) == 1 else f"{len(workload.years)} years"
            verb = "covers" if workload.operation == "high_bid" else "draws from"
            self._cut(f"{verb} {counted(len(days), 'date')}, not {workload.last_dates or years}")
        return days[-wanted:] if workload.last_dates else days

    def _over_dates(self, start: int, end: int) -> list[Arguments]:
        count, days = self._date_count(), self._days
        if self._workload.overlap == "heavy":
            days = self._choose(days, min(count * _POOL_FACTOR, len(days)))
        if lead := self._survey.clock.lead:
            start, end = (start - lead) % DAY, (end - lead) % DAY
        window = {"start": _clock_text(start), "end": _clock_text(end)}
        return [
            {"symbols": basket, "dates": sorted(map(date_of, self._choose(days, count))), **window}
            for basket in self._baskets()
        ]

    def _baskets(self) -> list[list[str]]:
        survey, clients = self._survey, self._clients
        high, low = survey.symbol_classes
        total = len(high) + len(low)
        size = max(total * self._workload.percent // 100, 1)
        if total * self._workload.percent < 100:
            self._cut(f"one symbol of {total}, which is more than {self._workload.percent}%")
        if self._workload.overlap == "none":
            if total < clients:
                self._cut(f"{clients} clients share {total} symbols")
            elif total < size * clients:
                size = total // clients
                self._cut(f"baskets of {size}, so that no symbol is shared")
            dealt = self._mixed(size * clients)
            return [survey.names(np.sort(dealt[client::clients])) for client in range(clients)]
        highs = self._high_count(size)
        if self._workload.overlap == "heavy":
            high = self._choose(high, min(highs * _POOL_FACTOR, len(high)))
            low = self._choose(low, min((size - highs) * _POOL_FACTOR, len(low)))
        return [
            survey.names(np.sort(np.append(self._choose(high, highs), self._choose(low, size - highs))))
            for _ in range(clients)
        ]

    def _mixed(self, count: int) -> Ints:
        """Symbols of both classes in the lake's proportion, the high-volume ones first."""
        high, low = self._survey.symbol_classes
        highs = self._high_count(count)
        return np.append(self._choose(high, highs), self._choose(low, count - highs))

    def _high_count(self, count: int) -> int:
        high, low = self._survey.symbol_classes
        return round(count * len(high) / (len(high) + len(low)))

    def _choose(self, options: Ints, count: int) -> Ints:
        """No option is taken twice before all have been taken."""
        if count <= len(options):
            return self._random.choice(options, count, replace=False)
        return np.resize(self._random.permutation(options), count)

    def _date_count(self) -> int:
        if len(self._days) < self._workload.dates:
            self._cut(f"{counted(len(self._days), 'date')} in a request, not {self._workload.dates}")
        return min(self._workload.dates, len(self._days))

    def _minutes_within(self, session_length: int) -> int:
        if session_length // MINUTE < self._workload.minutes:
            self._cut(f"{session_length // MINUTE} minutes, not {self._workload.minutes}")
        return min(self._workload.minutes, session_length // MINUTE)

    def _times_of_day(self, count: int) -> Ints:
        """In whole microseconds, which a `datetime` holds."""
        opens, closes = self._survey.session
        return self._random.integers(opens // 1000, closes // 1000, count) * 1000

    def _moment(self, day: int, time_of_day: int) -> dt.datetime:
        clock = self._survey.clock
        since_epoch = dt.timedelta(microseconds=(clock.start_of(day) + int(time_of_day)) // 1000)
        return (_EPOCH + since_epoch).astimezone(ZoneInfo(clock.timezone))

    def _cut(self, how: str) -> None:
        if how not in self.cuts:
            self.cuts.append(how)


def _clock_text(time_of_day: int) -> str:
    return f"{time_of_day // HOUR:02}:{time_of_day % HOUR // MINUTE:02}"
