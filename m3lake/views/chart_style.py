"""The look that all charts share."""

import math
from collections.abc import Iterable
from typing import Any, cast

import altair as alt
import polars as pl

from m3lake.core.errors import check_choice
from m3lake.core.extras import require_extra

Chart = alt.Chart | alt.LayerChart | alt.ConcatChart | alt.HConcatChart | alt.VConcatChart

# From Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
ENGINE_COLOURS = {"numba": "#0072B2", "duckdb": "#E69F00", "polars": "#009E73"}
# For all that is not an engine, so none of these is blue, orange or green.
_OTHER_COLOURS = ["#5B4A8B", "#CC79A7", "#8C8C8C", "#A23B2A", "#B9B0DA", "#2B2B2B"]
_STYLE: dict[str, Any] = {
    "font": "Helvetica, Arial, Liberation Sans, sans-serif",
    "title": {"anchor": "start", "fontSize": 16, "offset": 12, "subtitleColor": "#555", "subtitleFontSize": 12},
    "axis": {"gridColor": "#e8e8e8", "labelFontSize": 11, "titleFontSize": 11, "titleFontWeight": "normal"},
    "legend": {"orient": "top", "padding": 6, "labelFontSize": 11, "titleOrient": "left", "symbolOpacity": 1},
    "header": {"labelFontSize": 12, "labelFontWeight": "bold"},
    "view": {"stroke": None, "continuousWidth": 680, "continuousHeight": 240},
    "mark": {"color": _OTHER_COLOURS[0]},
    "range": {"category": _OTHER_COLOURS},
}
# Altair's default of 72 blurs on a dense screen, and each doubling makes a saved notebook over twice as large.
_PIXELS_PER_INCH = 108


def chart_of(frame: pl.DataFrame, **properties: Any) -> alt.Chart:
    """The rows go into the chart itself, with no limit on their number."""
    return alt.Chart({"values": frame.to_dicts()}, **properties)


def engine_colour(engines: str | Iterable[str] = ("numba", "duckdb", "polars")) -> alt.Color:
    """Altair's colour channel for a column named `engine`, with a legend of these engines.

    An engine has the same colour in every chart, whichever others are there.

    Args:
        engines: Those that the legend lists.

    >>> m3lake.views.engine_colour(["polars", "numba"]).to_dict()["scale"]["domain"]
    ['numba', 'polars']
    """
    present = {engines} if isinstance(engines, str) else set(engines)
    for engine in present:
        check_choice("engine", engine, ENGINE_COLOURS)
    shown = {engine: colour for engine, colour in ENGINE_COLOURS.items() if engine in present}
    return alt.Color("engine:N", title="Engine", scale=alt.Scale(domain=list(shown), range=list(shown.values())))


def log_axis(values: Iterable[float | None]) -> dict[str, Any]:
    """A channel's `scale` and `axis`, with round ticks just beyond the values at both ends."""
    positive = [value for value in values if value]
    low, high = min(positive) / 1.05, max(positive) * 1.05
    steps = (1,) if high / low > 3_000 else (1, 2, 5)
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    ticks = [float(f"{step}e{power}") for power in powers for step in steps]
    first, last = max(tick for tick in ticks if tick <= low), min(tick for tick in ticks if tick >= high)
    return {
        "scale": alt.Scale(type="log", domain=[first, last], nice=False),
        "axis": alt.Axis(values=[tick for tick in ticks if first <= tick <= last], format=",~r", labelOverlap=True),
    }


def finished(chart: Any, title: str, subtitle: str) -> Chart:
    """With the style in the chart itself, so that it looks the same under any theme."""
    styled: Chart = chart.properties(title=alt.Title(title, subtitle=subtitle)).configure(**_STYLE)
    return styled


def use_chart_style() -> None:
    """Give this process's Altair charts the look of the reports, and show them as PNG pictures.

    Altair's default needs the network. A picture does not, and shows on a code host. It needs the extra `charts`.
    """
    require_extra("charts", "vl_convert", "Drawing a chart")
    alt.theme.register("m3lake", enable=True)(lambda: cast(alt.theme.ThemeConfig, {"config": _STYLE}))
    alt.renderers.enable("png", ppi=_PIXELS_PER_INCH)


def panel_title(text: str) -> alt.Title:
    """For one of several charts that share a title."""
    return alt.Title(text, anchor="middle", fontSize=12, offset=4)
