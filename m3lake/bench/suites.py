"""The suites and workloads of `data_specs/suites.toml`, and the choice of benchmarks from them."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from numbers import Integral
from typing import Any

from m3lake.core.arguments import one_or_several
from m3lake.core.errors import LakeError, check_choice, listing
from m3lake.core.specs import load_spec

SPEC: dict[str, Any] = load_spec("suites")
MOST_CLIENTS: int = SPEC["most_clients"]
WORKLOADS_VERSION: int = SPEC["workloads_version"]
OLD_YEAR = 0

_ID = re.compile(r"([0-9]{1,9})T\.(.+)")


@dataclass(frozen=True)
class Workload:
    """What one client asks for. `suites.toml` explains the fields."""

    name: str
    operation: str
    percent: int = 0
    symbols: str | None = None
    years: tuple[int, ...] = (1,)
    last_dates: int | None = None
    dates: int = 1
    minutes: int = 0
    every: str | None = None
    overlap: str | None = None
    orders: int = 0
    multiples: tuple[int, ...] = ()
    repeats: str | None = None
    series: str | None = None

    @property
    def writes(self) -> bool:
        return self.operation in ("write", "write_nbbo")

    @property
    def table(self) -> str:
        """The table whose dates it draws from."""
        return "trades" if self.operation in ("volume_curve", "theoretical_pnl") else "quotes"


def _workload(name: str, fields: dict[str, Any]) -> Workload:
    hashable: dict[str, Any] = {key: tuple(value) for key, value in fields.items() if isinstance(value, list)}
    return Workload(name, **(fields | hashable))


WORKLOADS = {name: _workload(name, fields) for name, fields in SPEC["workloads"].items()}


@dataclass(frozen=True)
class Benchmark:
    workload: Workload
    clients: int

    @property
    def id(self) -> str:
        return f"{self.clients}T.{self.workload.name}"


def benchmark_named(benchmark_id: str) -> Benchmark:
    """A read takes any number of clients in its ID, not only those that a suite lists."""
    match = _ID.fullmatch(benchmark_id) if isinstance(benchmark_id, str) else None
    if not match or match[2] not in WORKLOADS:
        raise LakeError(
            f"{benchmark_id!r} is not a benchmark. Give a number of clients and a workload, as in "
            f"'10T.MKTSNAP'. The workloads are {listing(WORKLOADS, 60)}."
        )
    benchmark = Benchmark(WORKLOADS[match[2]], _client_counts(int(match[1]))[0])
    if benchmark.workload.writes and benchmark.clients > 1:
        raise LakeError(f"{benchmark_id!r} writes, so it takes one client. Use '1T.{match[2]}'.")
    return benchmark


def suite_rules(suite: str) -> dict[str, Any]:
    check_choice("suite", suite, SPEC["suites"])
    rules: dict[str, Any] = SPEC["suites"][suite]
    return rules


def chosen_benchmarks(
    suite: str, only: str | Iterable[str] | None = None, clients: int | Iterable[int] | None = None
) -> list[Benchmark]:
    """In the suite's order. `clients` applies to the reads named in `only`, or else to the multi-client ones."""
    listed = [benchmark_named(benchmark_id) for benchmark_id in suite_rules(suite)["benchmarks"]]
    chosen = set(listed)
    if only is not None:
        patterns = one_or_several(only)
        if not patterns:
            raise LakeError("only is empty. Name at least one benchmark, or give None for the whole suite.")
        chosen = {benchmark for pattern in patterns for benchmark in _matching(pattern, listed, suite)}
    if clients is not None:
        counts = _client_counts(clients)
        scaled = {
            benchmark.workload
            for benchmark in chosen
            if not benchmark.workload.writes and (only is not None or benchmark.clients > 1)
        }
        chosen = {benchmark for benchmark in chosen if benchmark.workload not in scaled}
        chosen |= {Benchmark(workload, count) for workload in scaled for count in counts}
    order = [benchmark.workload for benchmark in listed]
    return sorted(chosen, key=lambda benchmark: (order.index(benchmark.workload), benchmark.clients))


def _matching(pattern: object, listed: list[Benchmark], suite: str) -> list[Benchmark]:
    if isinstance(pattern, str):
        text = pattern.strip().upper()
        found = [one for one in listed if fnmatchcase(one.id, text) or fnmatchcase(one.workload.name, text)]
        if found:
            return found
        if (match := _ID.fullmatch(text)) and any(one.workload.name == match[2] for one in listed):
            return [benchmark_named(text)]
    raise LakeError(
        f"only={pattern!r} matches no benchmark of {suite}. Give an ID, a workload or a pattern such as "
        f"'*HIBID'. The IDs are {listing((one.id for one in listed), 60)}."
    )


def _client_counts(clients: int | Iterable[int]) -> list[int]:
    counts = one_or_several(clients)
    if not counts or not all(
        isinstance(count, Integral) and not isinstance(count, bool) and 1 <= int(count) <= MOST_CLIENTS
        for count in counts
    ):
        raise LakeError(f"clients={clients!r} must be one or more whole numbers from 1 to {MOST_CLIENTS}.")
    return sorted({int(count) for count in counts})
