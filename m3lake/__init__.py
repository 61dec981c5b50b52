"""Market tick data on plain Parquet. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

from m3lake.core.errors import LakeError, OutsideDatesWarning, UnknownNameWarning
from m3lake.core.forks import watch_forks

if TYPE_CHECKING:
    from m3lake.catalog.summary import LakeInfo
    from m3lake.engines.sources import engine_source
    from m3lake.importers.summary import ImportSummary
    from m3lake.lake import Lake, create, generate, open, salvage
    from m3lake.live.feed import SimulatedFeed
    from m3lake.live.writer import Live
    from m3lake.store.volumes import Volume
    from m3lake.write.upkeep.rewriting import UpkeepSummary

__version__ = "0.2.0"

__all__ = [
    "ImportSummary",
    "Lake",
    "LakeError",
    "LakeInfo",
    "Live",
    "OutsideDatesWarning",
    "SimulatedFeed",
    "UnknownNameWarning",
    "UpkeepSummary",
    "Volume",
    "create",
    "engine_source",
    "generate",
    "open",
    "salvage",
]

# Imported on first use, so that `m3lake --help` does not wait for Numba and Polars.
_HOMES = {
    "ImportSummary": "importers.summary",
    "LakeInfo": "catalog.summary",
    "UpkeepSummary": "write.upkeep.rewriting",
    "Volume": "store.volumes",
    "Live": "live.writer",
    "SimulatedFeed": "live.feed",
    "engine_source": "engines.sources",
}

watch_forks()


def __getattr__(name: str) -> Any:
    if name in ("bench", "views"):
        return importlib.import_module(f"m3lake.{name}")
    if name in __all__:
        return getattr(importlib.import_module(f"m3lake.{_HOMES.get(name, 'lake')}"), name)
    raise AttributeError(f"module 'm3lake' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "bench", "views"]
