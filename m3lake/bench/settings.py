"""The checked options of a run of a suite."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral

from m3lake.bench import machine
from m3lake.bench.suites import suite_rules
from m3lake.catalog.catalog import Catalog
from m3lake.core.arguments import one_or_several, whole_number
from m3lake.core.errors import LakeError, check_choice
from m3lake.engines.registry import ENGINE_NAMES

CACHE_MODES = ("cold", "keep", "warm")
_BYTES_IN = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}
_MOST_THREADS = 4096


@dataclass(frozen=True)
class Settings:
    suite: str
    runs: int
    seed: int
    threads: int | None
    cache: str
    preload_budget: int
    # Requests to check per benchmark, or None for all.
    checks: int | None
    pretest: bool


def checked_settings(
    catalog: Catalog,
    suite: str,
    *,
    runs: int,
    seed: int,
    threads: int | None,
    cache: str | None,
    preload: bool | int | str | None,
    checks: int | str,
    pretest: bool,
) -> Settings:
    cache = suite_rules(suite)["cache"] if cache is None else cache
    check_choice("cache", cache, CACHE_MODES)
    if threads is not None and catalog.hosts.is_cluster:
        raise LakeError(f"threads={threads!r} cannot be set on a cluster. Start its workers with --nthreads.")
    if threads is not None and whole_number("threads", threads, 1) > _MOST_THREADS:
        raise LakeError(f"threads={threads!r} is more than {_MOST_THREADS}. Give about as many as there are cores.")
    if isinstance(checks, str) and checks != "all":
        raise LakeError(f"checks={checks!r} is not known. Give a number of requests per benchmark, or 'all'.")
    return Settings(
        suite,
        whole_number("runs", runs, 1),
        whole_number("seed", seed, 0),
        None if threads is None else int(threads),
        cache,
        _preload_budget(catalog, suite, cache, preload),
        None if checks == "all" else whole_number("checks", checks, 0),
        # A warm run reads nothing from the drives.
        bool(pretest) and cache != "warm",
    )


def checked_engines(engines: str | Iterable[str]) -> list[str]:
    listed = one_or_several(engines)
    if not listed:
        raise LakeError("engines is empty. Give one or more, such as ('numba', 'duckdb').")
    for engine in listed:
        check_choice("engine", engine, ENGINE_NAMES)
    return list(dict.fromkeys(listed))


def _preload_budget(catalog: Catalog, suite: str, cache: str, preload: bool | int | str | None) -> int:
    rule = suite_rules(suite)["preload"]
    if preload is None:
        preload = rule == "by default" and cache != "cold"
    budget = machine.hardware(catalog)["memory_bytes"] // 2 if preload is True else _bytes_of(preload)
    if budget and rule == "never":
        raise LakeError(f"preload={preload!r} breaks the rules of {suite}. Leave it out, or run shasta.")
    if budget and cache == "cold":
        raise LakeError(f"cache='cold' would clear what preload={preload!r} loads. Leave one of them out.")
    return budget


def _bytes_of(preload: bool | int | str) -> int:
    if isinstance(preload, Integral) and int(preload) >= 0:
        return int(preload)
    if isinstance(preload, str) and (size := re.fullmatch(r"(\d+(?:\.\d+)?) ?([kmgt]?)b?", preload.strip().lower())):
        return int(float(size[1]) * _BYTES_IN[size[2]])
    raise LakeError(f"preload={preload!r} is not a memory budget. Give bytes, a size such as '8GB', or 0 for none.")
