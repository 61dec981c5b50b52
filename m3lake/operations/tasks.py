"""An operation is a generator: it yields a round of tasks, receives their results, and returns its frame."""

from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Protocol, TypeVar

import numpy as np

from m3lake.core.arrays import Columns, Ints
from m3lake.storage.reader import Reader
from m3lake.storage.segments import Segments
from m3lake.storage.symbols import Symbols

Result = TypeVar("Result")
Plan = Generator[Sequence["Task"], list[Any], Result]


class Engine(Protocol):
    def compute(self, task: "Task") -> Columns:
        """The columns that the task's docstring lists. Any `symbol` is a position in `task.symbols`, and ascends."""

    def task_count(self, rows: int, threads: int) -> int:
        """How many tasks suit this engine for so many rows."""


class Crew(NamedTuple):
    """Threads of this process that share one task."""

    size: int
    map: Callable[[Callable[[object], None], Sequence[object]], object]

    def run(self, work: Callable[[], None], keeping: object) -> None:
        """Make the call `size` times, on as many threads as are free. Each holds on to `keeping` meanwhile."""
        self.map(lambda _: work(), [keeping] * self.size)


@dataclass(frozen=True)
class Task:
    """Work on some symbols in some segments of one table. Neither is empty."""

    # The module that computes this task, in each engine's folder.
    operation: ClassVar[str]

    segments: Segments
    symbols: Symbols
    # Ascending positions in `symbols`.
    positions: Ints

    def run(self, engine: Engine) -> Any:
        return engine.compute(self)

    def reader(self, *columns: str) -> Reader:
        return Reader(self.segments, self.symbols, self.positions, columns)

    @property
    def all_segments(self) -> list[Segments]:
        """Of each table that it reads: a join on the NBBO may read quotes too."""
        return [value for value in vars(self).values() if isinstance(value, Segments) and len(value)]

    @property
    def symbol_names(self) -> list[str]:
        return self.symbols.names_at(self.positions)

    @property
    def takes_a_range_of_symbols(self) -> bool:
        """Whether every symbol of the lake between the first and the last is wanted."""
        return self.symbols.complete and self.positions[-1] - self.positions[0] == len(self.positions) - 1


def split(
    segments: Segments, positions: Ints, parts: int, *, by_day: bool, weights: Ints | None = None
) -> list[tuple[Segments, Ints]]:
    """About `parts` shares of the work, in order: by days where allowed and there are enough, else by symbols."""
    if not len(segments) or not len(positions):
        return []
    if parts <= 1:
        return [(segments, positions)]
    days = segments.days
    if by_day and days[-1] > days[0]:
        day_starts = np.flatnonzero(np.diff(days, prepend=days[0] - 1))
        if len(day_starts) >= 4 * parts or len(positions) < 4 * parts:
            cuts = [*day_starts[_cuts(len(day_starts), parts)[:-1]].tolist(), len(segments)]
            return [(segments[start:end], positions) for start, end in pairwise(cuts)]
    cuts = _cuts(len(positions), parts) if weights is None else _cuts_by_weight(weights, parts)
    return [(segments, positions[start:end]) for start, end in pairwise(cuts)]


def _cuts(count: int, parts: int) -> list[int]:
    parts = min(parts, count)
    return [count * part // parts for part in range(parts + 1)]


def _cuts_by_weight(weights: Ints, parts: int) -> list[int]:
    totals = weights.cumsum()
    middles = totals - weights // 2
    return sorted({0, *middles.searchsorted(np.arange(1, parts) * int(totals[-1]) // parts).tolist(), len(weights)})
