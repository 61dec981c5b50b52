"""What the operating system says of the hardware, and of the bytes read from storage."""

import os
import platform
import re
import socket
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from m3lake.bench.drives import SECTOR_BYTES, block_device, text_of
from m3lake.catalog.catalog import Catalog
from m3lake.runners.threads import available_cores

_PACKAGES = ("m3lake", "numba", "numpy", "duckdb", "polars", "pyarrow")
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_NUMA_NODES = Path("/sys/devices/system/node")


class DeviceReads(NamedTuple):
    bytes: int
    reads: int


class ReadCounts(NamedTuple):
    """`own_bytes` is of the `processes` that read ticks. A device's counts include every other process's too."""

    own_bytes: int | None
    devices: dict[str, DeviceReads]
    processes: frozenset[tuple[str, int]] = frozenset()

    def since(self, earlier: "ReadCounts") -> "ReadCounts":
        own = None
        # A worker that is lost takes its count with it.
        if self.own_bytes is not None and earlier.own_bytes is not None and self.processes == earlier.processes:
            own = self.own_bytes - earlier.own_bytes
        devices = {
            name: DeviceReads(now.bytes - before.bytes, now.reads - before.reads)
            for name, now in self.devices.items()
            if (before := earlier.devices.get(name))
        }
        return ReadCounts(own, devices)


def read_counts(catalog: Catalog) -> ReadCounts:
    """Of this process, or of a cluster's workers. Several may share a process, and several processes a device."""
    reported = catalog.hosts.on_every_worker(_own_counts, _folders(catalog), catalog.hosts.is_cluster)
    own = list({counts.processes: counts.own_bytes for counts in reported}.values())
    return ReadCounts(
        None if None in own else sum(filter(None, own)),
        {name: reads for counts in reported for name, reads in counts.devices.items()},
        frozenset().union(*(counts.processes for counts in reported)),
    )


def own_bytes_read() -> int | None:
    """What this process has had from storage. A read that the page cache answers adds nothing."""
    own = re.search(r"^read_bytes: (\d+)", text_of("/proc/self/io"), re.MULTILINE)
    return int(own[1]) if own else None


def _own_counts(folders: list[Path], on_cluster: bool) -> ReadCounts:
    devices = {
        name: DeviceReads(int(fields[2]) * SECTOR_BYTES, int(fields[0]))
        for name, device in _devices(folders, on_cluster).items()
        if (fields := text_of(device / "stat").split())
    }
    return ReadCounts(own_bytes_read(), devices, frozenset([(socket.gethostname(), os.getpid())]))


def _memory_bytes() -> int:
    """The machine's memory, or a container's limit where that is lower."""
    limits = [int(text) for path in _MEMORY_LIMITS if (text := text_of(path)).isdecimal()]
    return min([os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), *limits])


def hardware(catalog: Catalog) -> dict[str, Any]:
    """Of this machine, or of a cluster's machines together. Facts that do not add up are the first one's."""
    reported = catalog.hosts.on_every_worker(_own_hardware, _folders(catalog), catalog.hosts.is_cluster)
    machines = list(dict(reported).values())
    return machines[0] | {
        "cores": sum(machine["cores"] for machine in machines),
        "memory_bytes": sum(machine["memory_bytes"] for machine in machines),
        "devices": sorted({device for _, machine in reported for device in machine["devices"]}),
        "machines": len(machines),
        "workers": len(reported) if catalog.hosts.is_cluster else None,
    }


def local_hardware() -> dict[str, Any]:
    """Of this machine, for a run that uses no cluster."""
    return _own_hardware([], on_cluster=False)[1] | {"machines": 1, "workers": None}


def _own_hardware(folders: list[Path], on_cluster: bool) -> tuple[str, dict[str, Any]]:
    model = re.search(r"^model name\s*: (.+)", text_of("/proc/cpuinfo"), re.MULTILINE)
    return socket.gethostname(), {
        "processor": model[1].strip() if model else platform.machine(),
        "cores": available_cores(),
        "memory_bytes": _memory_bytes(),
        "numa_nodes": len(list(_NUMA_NODES.glob("node[0-9]*"))) or None,
        "system": f"{platform.system()} {platform.release()}",
        "devices": list(_devices(folders, on_cluster)),
    }


def versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            found[package] = metadata.version(package)
    return found


def _folders(catalog: Catalog) -> list[Path]:
    return [Path(str(volume.path)) for volume in catalog.volumes_in_use.values()]


def _devices(folders: list[Path], on_cluster: bool) -> dict[str, Path]:
    machine = f"{socket.gethostname()}:" if on_cluster else ""
    return {machine + device.name: device for device in map(block_device, folders) if device}
