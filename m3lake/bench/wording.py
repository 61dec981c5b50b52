"""How reports write their figures, and the conditions of a run."""

import datetime as dt
import math
from collections.abc import Collection
from typing import Any

from m3lake.core.quantities import counted, figure, size

DISCLAIMER = (
    "These suites follow the public descriptions of STAC-M3, but their definitions are this project's own. The "
    "results are independent, unaudited and not comparable with official results. STAC and STAC-M3 are "
    "trademarks of their owner."
)
_CACHE = {
    "cold": "caches cleared before each run",
    "keep": "nothing cleared",
    "warm": "warm: each request made once before it is timed",
}


def times(ratio: float | None) -> str:
    return "-" if ratio is None else f"{figure(ratio)}×"


def percent(ratio: float) -> str:
    return f"{ratio:,.0%}"


def moment(iso_text: str) -> str:
    return f"{dt.datetime.fromisoformat(iso_text):%Y-%m-%d %H:%M %Z}"


def geometric_mean(ratios: Collection[float]) -> float | None:
    return math.exp(sum(map(math.log, ratios)) / len(ratios)) if len(ratios) else None


def drive_setup(facts: dict[str, Any]) -> str:
    """One entry of a report's `drives`."""
    setup = facts["file_system"] or "an unknown file system"
    setup += f" on {facts['device']}" if facts["device"] else ", on no block device"
    if facts["mount_options"]:
        setup += f", mounted with {', '.join(facts['mount_options'])}"
    parts = [setup]
    if facts["read_ahead_kib"] is not None:
        parts.append(f"read-ahead {facts['read_ahead_kib']:,} KiB")
    for drive in facts["drives"]:
        known = [
            drive["model"],
            drive["bytes"] and size(drive["bytes"]),
            {True: "marked as rotating", False: "solid state", None: None}[drive["rotational"]],
            drive["scheduler"] and f"scheduler {drive['scheduler']}",
        ]
        parts.append(f"drive {drive['name']} ({', '.join(filter(None, known)) or 'no details'})")
    return "; ".join(parts)


def conditions(about: dict[str, Any]) -> dict[str, str]:
    """What two runs must share for their times to be alike."""
    lake, hardware = about["lake"], about["hardware"]
    quotes, trades = lake["tables"]["quotes"], lake["tables"]["trades"]
    layout = f"{counted(quotes['files'] + trades['files'], 'file')} on {counted(len(lake['volumes']), 'volume')}"
    rules = [f"version {about['workloads_version']} of the workloads", counted(about["runs"], "run")]
    rules += [f"seed {about['seed']}", counted(about["threads"], "thread")]
    if hardware["workers"]:
        rules[-1] = f"{counted(hardware['workers'], 'Dask worker')} of {rules[-1]}"
    rules += [_CACHE[about["cache"]]] + [f"{size(about['preloaded_bytes'])} preloaded"] * bool(about["preload_budget"])
    return {
        "Data": f"{origin_of(lake)}; {layout}, {lake['compression'] or 'no'} compression",
        "Ticks": (
            f"{counted(quotes['rows'], 'quote')} and {counted(trades['rows'], 'trade')} of "
            f"{counted(lake['symbols'], 'symbol')}, on {counted(max(quotes['dates'], trades['dates']), 'date')} "
            f"in {', '.join(map(str, lake['years']))}"
        ),
        "Rules": ", ".join(rules),
        **machine_and_software(about),
    }


def origin_of(lake: dict[str, Any]) -> str:
    if not (dataset := lake["dataset"]):
        return "imported ticks"
    profile = f"{lake['profile']} profile" if lake["profile"] else "generated"
    return f"{profile}, {dataset['prices']} prices, seed {dataset['seed']}"


def machine_and_software(about: dict[str, Any]) -> dict[str, str]:
    hardware = about["hardware"]
    cores = f"{counted(hardware['cores'], 'core')} of {hardware['processor']}"
    if nodes := hardware["numa_nodes"]:
        cores += f" in {counted(nodes, 'NUMA node')}{' a machine' if hardware['machines'] > 1 else ''}"
    if hardware["machines"] > 1:
        cores = f"{hardware['machines']} machines with, in all, {cores}"
    return {
        "Machine": f"{cores}, {size(hardware['memory_bytes'])}, {hardware['system']}",
        "Software": ", ".join(f"{name} {version}" for name, version in about["versions"].items()),
    }
