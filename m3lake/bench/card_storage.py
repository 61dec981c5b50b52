"""The sections of the report card on the lake's size, its drives and what was read from them."""

from collections import defaultdict
from typing import Any

import polars as pl

from m3lake.bench.results import Results
from m3lake.bench.wording import drive_setup, percent
from m3lake.core.documents import Section, Table
from m3lake.core.quantities import counted, figure, size


def storage(lake: dict[str, Any]) -> Section:
    held = {name: table for name, table in lake["tables"].items() if table["rows"]}

    def line(name: str, rows: int, stored: int, reference: int) -> list[str]:
        per_tick = [f"{stored / rows:.1f}", f"{reference / rows:.1f}"]
        return [name, f"{rows:,}", size(stored), *per_tick, efficiency(reference / stored)]

    references = {name: table["rows"] * table["reference_bytes_per_row"] for name, table in held.items()}
    rows = [line(name, table["rows"], table["bytes"], references[name]) for name, table in held.items()]
    ticks = sum(table["rows"] for table in held.values())
    total = line("with manifests", ticks, lake["bytes"], sum(references.values()))
    prices = f"{lake['dataset']['prices']} prices" if lake["dataset"] else "imported ticks"
    return Section(
        f"STORAGE.EFF {efficiency(lake['storage_efficiency'])}: {lake['bytes_per_tick']:.1f} bytes per tick, {prices}",
        Table(["table", "ticks", "on disk", "bytes per tick", "reference", "STORAGE.EFF"], rows, total=total),
        lead="The reference size, that of the same ticks as plain arrays, over their size on disk. Higher is better.",
    )


def efficiency(ratio: float) -> str:
    return f"{ratio:.2f} ({percent(ratio)})"


def drives(results: Results) -> Section:
    about, rates = results.about, results.read_rates
    measured = rates.filter(pl.col("problem").is_null())
    alike = defaultdict(list)
    for facts in about["drives"]:
        alike[drive_setup(facts)].append(facts["volume"])
    notes = [f"{', '.join(volumes)}: {setup}." for setup, volumes in alike.items()]
    if others := len(about["lake"]["volumes"]) - len(about["drives"]):
        notes.append(f"No drive is on record for {counted(others, 'volume')}.")
    notes += [
        f"The read rates of {volume} were not measured: {problem}."
        for volume, problem in rates.drop_nulls("problem").select("volume", "problem").rows()
    ]
    if not about["pretest"]:
        why = ", because a warm run reads nothing from the drives" if about["cache"] == "warm" else ""
        notes.append(f"This run had no pre-test of the read rates{why}.")
    if measured.is_empty():
        return Section("Drives", notes=notes)
    lead = (
        "Before the runs, a pre-test read each volume's own files directly, past the page cache. The cache of a drive "
        "or a hypervisor can still answer."
    )
    return Section("Drives", _read_rates(measured), [*_highest_rate(results), *notes], lead, figures=["read_rates"])


def _read_rates(measured: pl.DataFrame) -> Table:
    rows: list[list[str]] = []
    headings = {}
    for (volume,), own in measured.group_by("volume", maintain_order=True):
        headings[len(rows)] = str(volume)
        rows += [
            [pattern, str(readers), figure(mbps), f"{reads:,.0f}", size(mbps * 1e6 / reads)]
            for pattern in ("sequential", "random")
            for readers, mbps, reads in own.filter(pattern=pattern).select("readers", "mbps", "reads_per_s").rows()
        ]
    return Table(["reads", "readers", "MBPS", "reads a second", "per read"], rows, headings=headings)


def _highest_rate(results: Results) -> list[str]:
    highest = results.summary.filter(pl.col("max_mbps") > 0).top_k(1, by="max_mbps")
    return [
        f"The highest MBPS of any timed run was {figure(mbps)}, in {name} on {engine}."
        for name, engine, mbps in highest.select("id", "engine", "max_mbps").rows()
    ]


def device_reads(results: Results, in_full: bool) -> Section | None:
    keys = ["id", "engine", "device"] if in_full else ["device"]
    totals = results.devices.group_by(keys, maintain_order=True).agg(pl.col("bytes_read", "reads").sum())
    rows = [
        [*names, size(read), f"{reads:,}", size(read / reads if reads else None)]
        for *names, read, reads in totals.rows()
        if reads or not in_full
    ]
    headers = [*(["benchmark", *keys[1:]] if in_full else keys), "bytes", "reads", "per read"]
    title = "Reads per device during the timed runs, by all processes"
    return Section(title, Table(headers, rows, text_columns=len(keys))) if rows else None
