"""Tables, charts and pages for people to look at. Only the names in `__all__` are public."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from m3lake.views.chart_style import engine_colour, use_chart_style
    from m3lake.views.desk.opening import newest_rows, serve, xy_chart

__all__ = ["engine_colour", "newest_rows", "serve", "use_chart_style", "xy_chart"]

_HOMES = {"engine_colour": "chart_style", "use_chart_style": "chart_style"}


def __getattr__(name: str) -> Any:
    # Imported on first use, so that the other modules here do not load the lake and its kernels.
    if name in __all__:
        return getattr(importlib.import_module(f"m3lake.views.{_HOMES.get(name, 'desk.opening')}"), name)
    raise AttributeError(f"module 'm3lake.views' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
