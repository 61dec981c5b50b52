"""The charts of a benchmark report. Each is drawn only if the run has data for it."""

from typing import Any

import altair as alt
import numpy as np
import polars as pl

from m3lake.views.chart_style import Chart, chart_of, engine_colour, finished, log_axis, panel_title

_MANY_CLIENTS = 100
_MOST_POINTS_IN_A_LINE = 500
_HISTOGRAM_BINS = 40
_WIDE = 760


def benchmark_charts(
    summary: pl.DataFrame, samples: pl.DataFrame, benchmarks: pl.DataFrame, read_rates: pl.DataFrame
) -> dict[str, Chart]:
    described = benchmarks.select("id", "workload", "operation", "series", "first_year", "last_year")
    timed = summary.drop_nulls("mean_ms").join(described, on="id", maintain_order="left")
    if timed.is_empty():
        return {}
    charts = {"mean_times": mean_times(timed)}
    answered = samples.filter(pl.col("error").is_null())
    for name in timed.filter(pl.col("clients") >= _MANY_CLIENTS)["id"].unique(maintain_order=True):
        charts[f"response_times/{name}"] = _response_times(name, answered.filter(id=name))
    if (scaled := timed.filter(pl.col("clients").n_unique().over("workload") > 1)).height:
        charts["time_by_clients"] = _by_clients(scaled, "mean_ms", "Time against clients", "Mean TIME (ms, log scale)")
        charts["throughput_by_clients"] = _by_clients(
            scaled, "requests_per_s", "Throughput against clients", "Requests per second (log scale)"
        )
    yearly = timed.drop_nulls("series").filter(pl.col("last_year").n_unique().over("series", "clients") > 1)
    if yearly.height:
        charts["time_by_years"] = _by_years(yearly)
    if (snapshots := timed.filter(operation="snapshot")).height:
        charts["snapshots"] = _snapshots(snapshots)
        charts["snapshot_times"] = _snapshot_times(answered.join(snapshots, on="id", how="semi", maintain_order="left"))
    reading, rates = timed.filter(pl.col("mbps") > 0), read_rates.drop_nulls("mbps")
    if reading.height and rates.height:
        charts["read_rates"] = _read_rates(reading, rates)
    return charts


def ratio_charts(comparison: pl.DataFrame) -> dict[str, Chart]:
    ratios = comparison.drop_nulls("ratio").select("id", "engine", "ratio")
    if ratios.is_empty():
        return {}
    x = alt.X("ratio:Q", title="Mean TIME before ÷ after (log scale)", **log_axis([*ratios["ratio"], 1.0]))
    points = _rows_of_benchmarks(ratios).mark_circle(size=90, opacity=0.9).encode(x=x)
    unchanged = chart_of(pl.DataFrame({"ratio": [1.0]})).mark_rule(color="#555").encode(x=x)
    subtitle = "Right of the line, the second report is faster."
    return {"ratios": finished(unchanged + points, "Change in mean time", subtitle)}


def _panel(count: int) -> dict[str, Any]:
    """The size of each of so many charts, at up to three in a row."""
    return {"width": 410 if count <= 2 else 260, "height": 200}


def mean_times(timed: pl.DataFrame) -> Chart:
    axis = log_axis([*timed["min_ms"], *timed["max_ms"]])
    rows = _rows_of_benchmarks(timed.select("id", "engine", "mean_ms", "min_ms", "max_ms"))
    title = "TIME (ms, log scale)"
    spread = rows.mark_rule(opacity=0.45, strokeWidth=2).encode(x=alt.X("min_ms:Q", title=title, **axis), x2="max_ms:Q")
    means = rows.mark_circle(size=80, opacity=1).encode(x=alt.X("mean_ms:Q", title=title, **axis))
    subtitle = "A dot is the mean, and its line runs from the fastest request to the slowest. Left is faster."
    return finished(spread + means, "Mean response times", subtitle)


def _rows_of_benchmarks(frame: pl.DataFrame) -> alt.Chart:
    """A row for each benchmark, in which each engine has its own lane."""
    names = frame["id"].unique(maintain_order=True).to_list()
    engines = frame["engine"].unique(maintain_order=True).to_list()
    rows: alt.Chart = chart_of(frame, width=_WIDE, height=len(names) * (14 + 7 * len(engines))).encode(
        y=alt.Y(
            "id:N",
            sort=names,
            title=None,
            scale=alt.Scale(type="band", paddingInner=0.3, paddingOuter=0.15),
            axis=alt.Axis(grid=True, tickBand="extent", labelLimit=300),
        ),
        yOffset=alt.YOffset("engine:N", sort=engines),
        color=engine_colour(engines),
    )
    return rows


def _response_times(name: str, samples: pl.DataFrame) -> Chart:
    everything = samples["time_ms"].to_numpy()
    edges = np.geomspace(everything.min() / 1.01, everything.max() * 1.01, _HISTOGRAM_BINS + 1)
    lines, bars = [], []
    for (engine,), own in samples.group_by("engine", maintain_order=True):
        times = own["time_ms"].to_numpy()
        shares = np.linspace(0, 100, min(len(times), _MOST_POINTS_IN_A_LINE))
        lines.append(pl.DataFrame({"engine": engine, "share": shares, "time_ms": np.percentile(times, shares)}))
        counts = np.histogram(times, edges)[0]
        bars.append(pl.DataFrame({"engine": engine, "low": edges[:-1], "high": edges[1:], "requests": counts}))
    colour, axis, title = engine_colour(samples["engine"]), log_axis(edges[[0, -1]]), "TIME (ms, log scale)"
    in_order = (
        chart_of(pl.concat(lines), title=panel_title("Sorted response times"), **_panel(2))
        .mark_line()
        .encode(
            x=alt.X("share:Q", title="Requests, fastest first (%)"),
            y=alt.Y("time_ms:Q", title=title, **axis),
            color=colour,
        )
    )
    histogram = (
        chart_of(pl.concat(bars).filter(pl.col("requests") > 0), title=panel_title("Histogram"), **_panel(2))
        .mark_rect(opacity=0.75)
        .encode(
            x=alt.X("low:Q", title=title, **axis),
            x2="high:Q",
            y=alt.Y("requests:Q", title="Requests", axis=alt.Axis(tickMinStep=1)),
            y2=alt.datum(0),
            color=colour,
        )
    )
    return finished(in_order | histogram, f"Response times of {name}", "All requests of all runs. Waiting counts.")


def _by_clients(scaled: pl.DataFrame, measure: str, title: str, unit: str) -> Chart:
    counts = scaled["clients"].unique().sort().to_list()
    x = alt.X(
        "clients:Q",
        title="Clients (log scale)",
        scale=alt.Scale(type="log", nice=False, padding=10),
        axis=alt.Axis(values=counts, format="d", labelOverlap=True, labelFlush=False),
    )
    y = alt.Y(f"{measure}:Q", title=unit, **log_axis(scaled[measure]))
    size = _panel(scaled["workload"].n_unique())
    panels = [
        chart_of(own.select("engine", "clients", measure), title=panel_title(workload), **size)
        .mark_line(point=True)
        .encode(x=x, y=y, color=engine_colour(scaled["engine"]))
        for (workload,), own in scaled.group_by("workload", maintain_order=True)
    ]
    return finished(alt.concat(*panels, columns=3), title, "Clients start together, and share one queue.")


def _by_years(yearly: pl.DataFrame) -> Chart:
    panels, size = [], _panel(yearly.n_unique(["series", "clients"]))
    first, last = pl.col("first_year").cast(pl.String), pl.col("last_year").cast(pl.String)
    years = pl.when(first == last).then(last).otherwise(first + " to " + last)
    on_two_lines = alt.Axis(labelAngle=0, labelExpr="split(replace(datum.label, ' to', '|to'), '|')")
    for (series, clients), own in yearly.group_by("series", "clients", maintain_order=True):
        points = (
            own.sort("last_year", maintain_order=True)
            .select("engine", years=years, TIME="mean_ms", VTIME="vtime_ms")
            .unpivot(index=["engine", "years"], variable_name="measure", value_name="ms")
        )
        order = points["years"].unique(maintain_order=True).to_list()
        base = chart_of(points).encode(
            x=alt.X("years:O", title="Years of the request", sort=order, axis=on_two_lines),
            y=alt.Y("ms:Q", title="Mean (ms, log scale)", **log_axis(points["ms"])),
            color=engine_colour(yearly["engine"]),
        )
        dashes = alt.StrokeDash("measure:N", title="Measure", scale=alt.Scale(domain=["TIME", "VTIME"]))
        layers = base.mark_line().encode(strokeDash=dashes) + base.mark_circle(opacity=1)
        panels.append(layers.properties(title=panel_title(f"{clients}T {series}"), **size))
    subtitle = "VTIME is TIME ÷ WVF, the ticks in the request's years relative to those in the base year."
    return finished(alt.concat(*panels, columns=3), "TIME and VTIME against years", subtitle)


def _snapshots(snapshots: pl.DataFrame) -> Chart:
    points = snapshots.select("id", "engine", median="median_ms", maximum="max_ms").unpivot(
        index=["id", "engine"], variable_name="measure", value_name="ms"
    )
    x = alt.X("ms:Q", title="TIME (ms, log scale)", **log_axis(points["ms"]))
    shapes = alt.Scale(domain=["median", "maximum"], range=["circle", "diamond"])
    rows = _rows_of_benchmarks(points).encode(x=x)
    links = rows.mark_line(opacity=0.45).encode(detail="id:N")
    marks = rows.mark_point(size=80, filled=True, opacity=1).encode(
        shape=alt.Shape("measure:N", title="Measure", scale=shapes)
    )
    return finished(links + marks, "Snapshots: median and maximum", "Over all requests of all runs.")


def _snapshot_times(samples: pl.DataFrame) -> Chart:
    y = alt.Y("time_ms:Q", title="TIME (ms, log scale)", **log_axis(samples["time_ms"]))
    panels, size = [], _panel(samples["id"].n_unique())
    for (name,), own in samples.group_by("id", maintain_order=True):
        # A run's requests share its stretch of the axis, the fastest first.
        place = (pl.col("time_ms").rank("ordinal") - 0.5) / pl.len() - 0.5
        points = own.select("engine", "time_ms", run=pl.col("run") + 1 + 0.8 * place.over("engine", "run"))
        runs = max(own["run"]) + 1
        x = alt.X(
            "run:Q",
            title="Run",
            scale=alt.Scale(domain=[0.5, runs + 0.5], nice=False, zero=False),
            axis=alt.Axis(values=list(range(1, runs + 1)), format="d", grid=False, labelOverlap=True),
        )
        dots = chart_of(points, title=panel_title(name), **size).mark_circle(size=24, opacity=0.85)
        panels.append(dots.encode(x=x, y=y, color=engine_colour(samples["engine"])))
    subtitle = "A dot is one request. Those of a run are in the order in which they were answered."
    return finished(alt.concat(*panels, columns=3), "Snapshots: each request's time", subtitle)


def _read_rates(reading: pl.DataFrame, rates: pl.DataFrame) -> Chart:
    best = rates.group_by("volume", "pattern", maintain_order=True).agg(pl.col("mbps").max())
    axis = log_axis([*reading["mbps"], *reading["max_mbps"], *best["mbps"]])
    x = alt.X("mbps:Q", title="MB per second (log scale)", **axis)
    dashes = alt.StrokeDash("pattern:N", title="Pre-test", scale=alt.Scale(domain=["sequential", "random"]))
    drives = chart_of(best).mark_rule(color="#555").encode(x=x, strokeDash=dashes)
    rows = _rows_of_benchmarks(reading.select("id", "engine", "mbps", "max_mbps")).encode(x=x)
    marks = rows.mark_rule(opacity=0.45, strokeWidth=2).encode(x2="max_mbps:Q") + rows.mark_circle(size=80, opacity=1)
    subtitle = "A dot is the mean MBPS, and its line runs to the highest run's. An upright line is one volume's best."
    return finished(drives + marks, "Read rates beside the pre-test", subtitle)
