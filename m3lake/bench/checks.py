"""Holds a seeded sample of the timed answers to a second engine's, outside the timing."""

import zlib
from typing import NamedTuple

import numpy as np
import polars as pl

from m3lake.bench.clients import FAILURES, described
from m3lake.bench.requests import Request
from m3lake.bench.settings import Settings
from m3lake.bench.suites import Benchmark
from m3lake.lake import Lake

_RELATIVE_TOLERANCE = 1e-9
# A deviation that is exactly 0 on one engine can be a rounding error on another.
_ABSOLUTE_TOLERANCE = 1e-12
_MOST_HELD_BYTES = 256 * 10**6


class Check(NamedTuple):
    id: str
    engine: str
    run: int
    client: int
    against: str
    problem: str | None


class Answers(NamedTuple):
    """What each timed engine gave for one request."""

    id: str
    run: int
    client: int
    request: Request
    by_engine: dict[str, pl.DataFrame]


class Checker:
    """Checks wait for the end of the suite: a second engine's reads would warm the cache for later benchmarks."""

    def __init__(self, lake: Lake) -> None:
        self.done: list[Check] = []
        self.waiting: list[Answers] = []
        self._lake = lake
        self._held_bytes = 0

    def hold(self, answers: Answers) -> None:
        self.waiting.append(answers)
        self._held_bytes += sum(int(frame.estimated_size()) for frame in answers.by_engine.values())
        while self.waiting and self._held_bytes > _MOST_HELD_BYTES:
            self.check_next()

    def check_next(self) -> None:
        benchmark_id, run, client, request, by_engine = self.waiting.pop(0)
        for engine, answer in by_engine.items():
            self._held_bytes -= int(answer.estimated_size())
            against = next((other for other in by_engine if other != engine), second_engine(engine))
            try:
                expected = by_engine[against] if against in by_engine else request.answer(self._lake, against)
                problem = difference(answer, expected)
            except FAILURES as failure:
                problem = f"the second engine failed: {described(failure)}"
            self.done.append(Check(benchmark_id, engine, run, client, against, problem))


def second_engine(engine: str) -> str:
    return "polars" if engine == "numba" else "numba"


def sampled_clients(benchmark: Benchmark, settings: Settings) -> list[set[int]]:
    """For each run, the clients whose answers are checked."""
    total = settings.runs * benchmark.clients
    random = np.random.default_rng([settings.seed, zlib.crc32(benchmark.id.encode())])
    sampled: list[set[int]] = [set() for _ in range(settings.runs)]
    for number in random.permutation(total)[: settings.checks].tolist():
        sampled[number // benchmark.clients].add(number % benchmark.clients)
    return sampled


def difference(answer: pl.DataFrame, expected: pl.DataFrame) -> str | None:
    """The first way in which two answers differ, or None."""
    if answer.schema != expected.schema:
        return f"the columns are {dict(answer.schema)}, not {dict(expected.schema)}"
    if answer.height != expected.height:
        return f"{answer.height:,} rows, not {expected.height:,}"
    for ours, theirs in zip(answer, expected, strict=True):
        same = ours.eq_missing(theirs)
        if ours.dtype.is_float():
            allowed = theirs.abs() * _RELATIVE_TOLERANCE + _ABSOLUTE_TOLERANCE
            same |= (((ours - theirs).abs() <= allowed) & theirs.is_finite()).fill_null(False)
        if not same.all():
            row = (~same).arg_true()[0]
            return f"{ours.name} in row {row} is {ours[row]}, not {theirs[row]}"
    return None
