"""What requests are drawn from: a lake's years, trading hours and classes of symbols.

All of it comes from the manifests and a few days' indexes, so an imported lake serves as well as a generated one.
"""

import shlex
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from m3lake.bench.suites import OLD_YEAR, Workload
from m3lake.catalog.segments import Segments
from m3lake.catalog.snapshot import Snapshot
from m3lake.core.arrays import Floats, Ints
from m3lake.core.durations import DAY, HOUR, MINUTE, parse_time_of_day
from m3lake.core.errors import LakeError
from m3lake.core.specs import load_spec
from m3lake.lake import Lake, internals_of
from m3lake.runners.running import Result, Runner, run_operation
from m3lake.scan.counting import rows_per_symbol
from m3lake.scan.query import Query
from m3lake.scan.tasks import Task
from m3lake.synthetic.dataset import MARKET

TICK_TABLES = ("quotes", "trades")
_SAMPLED_DAYS = 12
_ENOUGH_TRADES = 2_000_000
_KANAGA_SPAN = 5


class Survey:
    def __init__(self, root: Path, snapshot: Snapshot, settings: dict[str, Any], runner: Runner) -> None:
        self._runner = runner
        self.root = root
        self.snapshot = snapshot
        self.clock = snapshot.clock
        # The generator's settings, or None for an imported lake.
        self.dataset: dict[str, Any] | None = settings.get("dataset")
        self.ticks_in_year: Counter[int] = Counter()
        self._days: dict[tuple[str, int], Ints] = {}
        for table in TICK_TABLES:
            segments = snapshot.table(table).segments
            years = segments.days.astype("datetime64[D]").astype("datetime64[Y]").astype(np.int64) + 1970
            for year in np.unique(years).tolist():
                self.ticks_in_year[year] += int(segments.rows[years == year].sum())
                self._days[table, year] = np.unique(segments.days[years == year])
        if not self._days:
            raise LakeError(
                f"The lake at {root} has no quotes or trades. Import some, or make a lake for the benchmarks "
                "with: m3lake generate NEW_FOLDER"
            )

    @cached_property
    def base_year(self) -> int:
        """2011 if the lake has it; else the first of its last five years in a row; else its longest year."""
        years = sorted(self.ticks_in_year)
        if MARKET["base_year"] in years:
            return int(MARKET["base_year"])
        if len(years) >= _KANAGA_SPAN and years[-1] - years[-_KANAGA_SPAN] == _KANAGA_SPAN - 1:
            return years[-_KANAGA_SPAN]
        return max(self._days, key=lambda key: (len(self._days[key]), key[1]))[1]

    def years_of(self, workload: Workload) -> list[int]:
        old_year = min(self.ticks_in_year)
        if old_year == self.base_year:
            old_year -= MARKET["base_year"] - MARKET["kanaga_years"][0]
        return [old_year if nth == OLD_YEAR else self.base_year + nth - 1 for nth in workload.years]

    def volume_factor(self, workload: Workload) -> float:
        """WVF: the ticks in the workload's years, over those in the base year."""
        ticks = sum(self.ticks_in_year[year] for year in self.years_of(workload))
        return ticks / self.ticks_in_year[self.base_year]

    def days_of(self, workload: Workload) -> Ints:
        years = self.years_of(workload)
        if missing := [year for year in years if (workload.table, year) not in self._days]:
            raise LakeError(
                f"{workload.name} needs {workload.table} in {', '.join(map(str, missing))}, and the lake at "
                f"{self.root} has none. {self._remedy(workload)}"
            )
        return np.concatenate([self._days[workload.table, year] for year in years])

    @cached_property
    def symbol_classes(self) -> tuple[Ints, Ints]:
        """Positions among the lake's symbols: the busiest tenth of those with ticks, and the rest."""
        symbols = self.snapshot.all_symbols
        rows = self._run(rows_per_symbol, self._sample(self._main_table), symbols, np.arange(len(symbols)), None)
        busiest_first = np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)]
        high = -(-len(busiest_first) // MARKET["high_volume_every"])
        return np.sort(busiest_first[:high]), np.sort(busiest_first[high:])

    def names(self, positions: Ints) -> list[str]:
        return self.snapshot.all_symbols.names_at(positions)

    def exchanges_on(self, days: Ints) -> list[str]:
        return self.snapshot.table("quotes").segments.on_days(days).present_exchanges()

    @cached_property
    def session(self) -> tuple[int, int]:
        """The trading hours, from a date's start: the market's where the ticks cover them, else the ticks' own."""
        opens, closes = (parse_time_of_day(MARKET[name], name) for name in ("opens", "closes"))
        if self.dataset:
            return opens, closes
        sample, spans = self._sample(self._main_table), []
        for day in np.unique(sample.days).tolist():
            files, start = sample.between_days(day, day).records, self.clock.start_of(day)
            first, last = min(file.first_time for file in files), max(file.last_time for file in files)
            spans.append(((first - start) // MINUTE, (last - start) // MINUTE + 1))
        first, stop = (min(int(minutes) * MINUTE, DAY) for minutes in np.median(spans, axis=0))
        if not self.clock.lead and first <= opens + HOUR // 2 and stop >= closes - HOUR // 2:
            return opens, closes
        return min(first, stop - MINUTE), stop

    @cached_property
    def daily_volume(self) -> Floats:
        """Per symbol, the size traded on an average day. One with no sampled trade gets the least."""
        sample = self._sample("trades")
        enough = min(int(sample.rows.cumsum().searchsorted(_ENOUGH_TRADES)), len(sample) - 1)
        sample = sample.between_days(int(sample.days[0]), int(sample.days[enough]))
        volume, days_read = self._run(_volume_per_symbol, sample), len(np.unique(sample.days))
        least = volume[volume > 0].min() if volume.any() else 1.0
        return np.maximum(volume, least) / days_read

    @cached_property
    def profile(self) -> str | None:
        """The name of the profile with this lake's symbols and daily quotes, if there is one."""
        for name, sizes in load_spec("profiles")["profiles"].items():
            keys = ("symbols", "quotes_per_day", "lifelike")
            if self.dataset and all(self.dataset.get(key, False) == sizes.get(key, False) for key in keys):
                return str(name)
        return None

    @property
    def _main_table(self) -> str:
        return "quotes" if ("quotes", self.base_year) in self._days else "trades"

    def _run(self, operation: Callable[..., Result], *arguments: Any) -> Result:
        return run_operation(self._runner, self.snapshot, "numba", operation, *arguments)

    def _sample(self, table: str) -> Segments:
        days = self._days[table, self.base_year]
        spread = np.unique(np.linspace(0, len(days) - 1, _SAMPLED_DAYS).round().astype(np.int64))
        return self.snapshot.table(table).segments.on_days(days[spread])

    def _remedy(self, workload: Workload) -> str:
        if not self.dataset or self.base_year != MARKET["base_year"]:
            command = "m3lake generate NEW_FOLDER" + ("" if workload.years == (1,) else " --kanaga")
            return f"Import them, choose other benchmarks with only (--only), or make a lake with: {command}"
        words: list[object] = ["m3lake", "generate", str(self.root), "--kanaga"]
        if self.profile:
            words += ["--profile", self.profile]
        else:
            quotes = self.dataset["quotes_per_day"]
            words += ["--profile", "market"] if self.dataset.get("lifelike") else []
            words += ["--symbols", self.dataset["symbols"], "--quotes-per-day"]
            words += [int(quotes)] if quotes == int(quotes) else [1, "--scale", repr(quotes)]
        days = len(self._days[self._main_table, self.base_year])
        words += ["--days", days]
        words += ["--prices", self.dataset["prices"], "--seed", self.dataset["seed"]]
        return f"Add them with: {shlex.join(map(str, words))}"


@dataclass(frozen=True)
class _Volume(Task):
    """Gives the size traded in each of `symbols`."""

    def compute(self) -> Floats:
        volume = np.zeros(len(self.symbols))
        for batch in self.runs().unordered_batches():
            volume += np.bincount(
                batch.of_runs(batch.runs["symbol"]), batch.words(["size"])[0].view(np.float64), len(volume)
            )
        return volume


def _volume_per_symbol(query: Query, trades: Segments) -> Floats:
    symbols = query.snapshot.all_symbols
    volumes = query.run(
        [_Volume(own, symbols, positions) for own, positions in query.split(trades, symbols, by_day=True)]
    )
    return sum(volumes, np.zeros(len(symbols)))


_latest: "weakref.WeakKeyDictionary[Lake, Survey]" = weakref.WeakKeyDictionary()


def check_is_lake(lake: object) -> None:
    if not isinstance(lake, Lake):
        raise LakeError(f"lake={lake!r} is not a lake. Give what m3lake.open(folder) returns.")
    catalog = internals_of(lake).catalog
    for place in (catalog.root, *(volume.folder for volume in catalog.volumes_in_use.values())):
        if not isinstance(place, Path):
            raise LakeError(
                f"The suites measure drives, and {place} is in a bucket. Give a lake that is all on drives."
            )


def survey_of(lake: Lake) -> Survey:
    """Made once for each version of a lake."""
    check_is_lake(lake)
    snapshot = internals_of(lake).catalog.snapshot()
    if lake not in _latest or _latest[lake].snapshot is not snapshot:
        _latest[lake] = Survey(
            Path(lake.path), snapshot, internals_of(lake).catalog.settings, internals_of(lake).runner
        )
    return _latest[lake]
