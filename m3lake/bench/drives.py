"""What Linux says of the file system and the drives under each volume."""

import os
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from m3lake.catalog.catalog import Catalog
from m3lake.core.errors import LakeError
from m3lake.store.volumes import label

# The kernel counts in these units, whatever a drive's own sector size.
SECTOR_BYTES = 512
_MOUNTS = Path("/proc/self/mountinfo")
_DEVICES = Path("/sys/dev/block")
_DEVICES_BY_NAME = Path("/sys/class/block")
# A network file system has no device, and keeps its read-ahead here.
_BACKING_DEVICES = Path("/sys/class/bdi")
_UNKNOWN: dict[str, Any] = {
    "file_system": None,
    "mount_options": [],
    "device": None,
    "read_ahead_kib": None,
    "drives": [],
}


class _Mount(NamedTuple):
    folder: Path
    file_system: str
    source: str
    options: list[str]


def drive_facts(catalog: Catalog) -> list[dict[str, Any]]:
    """For each volume, asked on its own host. What the system does not say is None."""
    found = []
    for volume in catalog.volumes_in_use.values():
        facts = _UNKNOWN
        # A host that is lost must not cost the report, which lists the requests that failed for it.
        with suppress(LakeError):
            facts = catalog.hosts.call(volume.host, facts_of_folder, volume.folder)
        found.append({"volume": label(volume)} | facts)
    return found


def facts_of_folder(folder: Path) -> dict[str, Any]:
    mount, device = _mount_of(folder), block_device(folder)
    if mount and not device:
        device = _source_device(mount)
    return {
        "file_system": mount.file_system if mount else None,
        "mount_options": mount.options if mount else [],
        "device": device.name if device else None,
        "read_ahead_kib": _read_ahead_kib(folder, device),
        "drives": [_facts_of_drive(drive) for drive in dict.fromkeys(_drives_under(device))] if device else [],
    }


def block_device(folder: Path) -> Path | None:
    """Its entry in /sys. None for a network, overlay or memory file system, and for another host's folder."""
    with suppress(OSError):
        return (_DEVICES / _device_number(folder)).resolve(strict=True)
    return None


def text_of(path: str | Path) -> str:
    """Empty where the system has no such file."""
    try:
        return Path(path).read_text(errors="replace").strip()
    except OSError:
        return ""


def _device_number(folder: Path) -> str:
    number = folder.stat().st_dev
    return f"{os.major(number)}:{os.minor(number)}"


def _read_ahead_kib(folder: Path, device: Path | None) -> int | None:
    with suppress(OSError, ValueError):
        settings = _whole_device(device) / "queue" if device else _BACKING_DEVICES / _device_number(folder)
        return int(text_of(settings / "read_ahead_kb"))
    return None


def _source_device(mount: _Mount) -> Path | None:
    """Btrfs gives its files a device number that no device has, but its mount names the device."""
    if not mount.source.startswith("/dev/"):
        return None
    entry = _DEVICES_BY_NAME / Path(mount.source).resolve().name
    return entry.resolve() if entry.exists() else None


def _mount_of(folder: Path) -> _Mount | None:
    found = None
    for line in text_of(_MOUNTS).splitlines():
        of_mount, _, of_file_system = line.partition(" - ")
        point, options = of_mount.split(" ")[4:6]
        file_system, source, more_options = of_file_system.split(" ")[:3]
        mounted = Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), point))
        # Of two mounts on one folder, the later hides the earlier.
        if folder.is_relative_to(mounted) and (not found or mounted.is_relative_to(found.folder)):
            # An overlay lists all its layers' paths, which say nothing of speed.
            listed = [option for option in f"{options},{more_options}".split(",") if "/" not in option]
            found = _Mount(mounted, file_system, source, list(dict.fromkeys(listed)))
    return found


def _whole_device(device: Path) -> Path:
    return device.parent if (device / "partition").exists() else device


def _drives_under(device: Path) -> list[Path]:
    """A RAID array or a logical volume lies on other devices."""
    whole = _whole_device(device)
    return [drive for member in sorted(whole.glob("slaves/*")) for drive in _drives_under(member.resolve())] or [whole]


def _facts_of_drive(drive: Path) -> dict[str, Any]:
    sectors, schedulers = text_of(drive / "size"), text_of(drive / "queue/scheduler")
    chosen = re.search(r"\[(.+)\]", schedulers)
    driver = drive / "device/driver"
    return {
        "name": drive.name,
        # A virtual disk has no model, and its driver says what it is.
        "model": text_of(drive / "device/model") or (driver.resolve().name if driver.exists() else None),
        "bytes": int(sectors) * SECTOR_BYTES if sectors.isdecimal() else None,
        "rotational": {"0": False, "1": True}.get(text_of(drive / "queue/rotational")),
        "scheduler": chosen[1] if chosen else schedulers or None,
    }
