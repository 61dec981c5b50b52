"""The text of the operations, for people to read."""

from pathlib import Path

from m3lake.core.errors import check_choice
from m3lake.core.tracebacks import with_short_traceback
from m3lake.engines.registry import ENGINE_NAMES

_OPERATIONS = ("high_bid", "vwab", "stats", "snapshot", "volume_curve", "theoretical_pnl", "nbbo")


@with_short_traceback
def engine_source(operation: str, engine: str) -> str:
    """How an engine computes one of the seven operations: its SQL for "duckdb", and its Python for the others.

    This is the text that runs, so it may change with any release.

    Args:
        operation: The name of its method, such as "vwab".
        engine: "numba", "duckdb" or "polars".

    >>> "max(bid)" in m3lake.engine_source("high_bid", "duckdb")
    True
    """
    check_choice("operation", operation, _OPERATIONS)
    check_choice("engine", engine, ENGINE_NAMES)
    package = Path(__file__).parents[1]
    # Every way of reading can compute the NBBO, so its kernel is part of the scan.
    folders = ("analytics", "scan") if engine == "numba" else (f"engines/{engine}",)
    pattern = f"{operation}*.{'sql' if engine == 'duckdb' else 'py'}"
    paths = [path for folder in folders for path in sorted((package / folder).glob(pattern))]
    return "\n".join(path.read_text(encoding="utf-8") for path in paths)
