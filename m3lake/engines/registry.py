"""Finds an engine by name. DuckDB's and Polars' are imported when a query first needs them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from m3lake.core.errors import check_choice
from m3lake.engines.files import on_drives
from m3lake.scan.tasks import Engine, ScanEngine, Task

ENGINE_NAMES = ("numba", "duckdb", "polars")


@dataclass(frozen=True)
class FileEngine:
    """Computes the seven operations straight from the files, as proof that those are ordinary Parquet."""

    name: str
    reads_whole_files = True

    def compute(self, task: Task) -> Any:
        """A task that is none of them, such as a count, is computed on the scan."""
        for kind, compute in _operations(self.name).items():
            if isinstance(task, kind):
                with on_drives(task.segments) as segments:
                    return compute(replace(task, segments=segments))
        return task.compute()

    def task_count(self, work: int, threads: int) -> int:
        """DuckDB and Polars spread one query over their own threads."""
        return 1


def engine_named(name: str) -> Engine:
    check_choice("engine", name, ENGINE_NAMES)
    return ScanEngine() if name == "numba" else FileEngine(name)


@cache
def _operations(engine: str) -> Mapping[type[Task], Callable[[Any], Any]]:
    if engine == "duckdb":
        from m3lake.engines.duckdb.operations import OPERATIONS
    else:
        from m3lake.engines.polars.operations import OPERATIONS
    return OPERATIONS
