"""What a report says of the measured lake, STORAGE.EFF included."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from m3lake.bench.suites import SPEC
from m3lake.bench.survey import TICK_TABLES, Survey
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.markers import MARKER


def lake_facts(catalog: Catalog, survey: Survey) -> dict[str, Any]:
    snapshot = survey.snapshot
    tables = {}
    for name in TICK_TABLES:
        table = snapshot.table(name)
        tables[name] = {
            "rows": int(table.segments.rows.sum()),
            "files": len(table.segments),
            "dates": len(table.days),
            # A file holds its own index.
            "bytes": sum(record.bytes for record in table.segments.records),
            "reference_bytes_per_row": SPEC["reference_bytes"][name],
        }
    stored = sum(table["bytes"] for table in tables.values()) + _metadata_bytes(catalog)
    reference = sum(table["rows"] * table["reference_bytes_per_row"] for table in tables.values())
    return {
        "path": str(catalog.root),
        "version": snapshot.version,
        "profile": survey.profile,
        "dataset": survey.dataset,
        "compression": catalog.settings["compression"],
        "volumes": [{"path": str(volume.path), "tier": volume.tier} for volume in catalog.volumes_in_use.values()],
        "symbols": len(snapshot.known_symbols),
        "years": sorted(survey.ticks_in_year),
        "base_year": survey.base_year,
        "tables": tables,
        "bytes": stored,
        "bytes_per_tick": stored / sum(table["rows"] for table in tables.values()),
        "storage_efficiency": reference / stored,
    }


def _metadata_bytes(catalog: Catalog) -> int:
    total = 0
    markers = [Path(str(volume.path), MARKER) for volume in catalog.volumes_in_use.values()]
    for path in [*Path(str(catalog.manifests.folder)).rglob("*"), *markers]:
        # Another process's writer may be clearing its drafts.
        with suppress(FileNotFoundError):
            total += path.stat().st_size if path.is_file() else 0
    return total
