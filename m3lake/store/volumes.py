"""The folders that a lake is striped over, on drives or in buckets."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass, replace
from itertools import permutations
from pathlib import Path
from typing import Any, cast

from m3lake.core.arguments import one_or_several
from m3lake.core.errors import LakeError, check_choice
from m3lake.store.access import Access
from m3lake.store.storage import Location
from m3lake.store.urls import SCHEMES, Url

PathLike = str | os.PathLike[str] | Url

# One slash or none is enough, because `Path` turns "s3://ticks" into "s3:/ticks", and "s3://" into "s3:".
_ANY_URL = re.compile(r"\s*[A-Za-z][\w+.:-]+:(/|$)")
_BUCKET_URL = re.compile(rf"\s*({'|'.join(SCHEMES)})://", re.IGNORECASE)


@dataclass(frozen=True)
class Volume:
    """A folder that holds part of a lake, usually on a drive of its own.

    Args:
        path: The folder, or a URL such as "s3://bucket/ticks". It is made if it is missing, and serves one lake.
        host: The machine whose drive this is, as its Dask workers are named. None for storage that all can
            reach. All files of a date go to the volumes of one host.
        tier: "hot", or "cold" for files compressed with zstd. New ticks go to hot volumes.
    """

    path: PathLike
    _: KW_ONLY
    host: str | None = None
    tier: str = "hot"

    def __post_init__(self) -> None:
        object.__setattr__(self, "path", location_of(self.path))
        check_choice("tier", self.tier, ("hot", "cold"))
        if not (self.host is None or (isinstance(self.host, str) and self.host)):
            raise LakeError(f"host={self.host!r} is not a host name. Give text, or None.")
        if self.host and isinstance(self.path, Url):
            raise LakeError(f"The volume {self.path} is in a bucket, which every host can reach. Leave out host=.")

    @property
    def folder(self) -> Location:
        """`path`, which is absolute once the volume is made."""
        return cast(Location, self.path)


Volumes = Iterable[Volume | PathLike] | Volume | PathLike | None


def is_url(path: object) -> bool:
    return isinstance(path, Url) or (isinstance(path, str) and bool(_BUCKET_URL.match(path)))


def refuse_url(path: object) -> None:
    """The file system would take a URL for a relative path, and keep the ticks in a local folder such as `s3:`."""
    # A cloud library's path object shows its URL only as text: `os.fspath` gives a local cache of it.
    if _ANY_URL.match(str(path)) or (isinstance(path, os.PathLike) and _ANY_URL.match(os.fsdecode(path))):
        shown = re.sub(r"\?.*|(?<=/)[^/]*@", "", str(path))
        raise LakeError(
            f"{shown!r} is a URL that cannot be used here. Only a lake, a volume or files to import can be at one, "
            "which must be text that starts with s3://, gs:// or az://. If a local folder has this name, give its "
            "absolute path."
        )


def absolute(path: PathLike) -> Path:
    """Of a folder that must be local."""
    refuse_url(path)
    if not isinstance(path, str | os.PathLike) or not os.fspath(path) or "\0" in str(path):
        raise LakeError(f"{path!r} is not a path. Give a folder as text or as a Path.")
    return Path(path).expanduser().resolve()


def location_of(path: PathLike, access: Access | None = None) -> Location:
    if isinstance(path, Url):
        return path.with_access(access) if access and access != path.access else path
    return Url.parse(str(path), access or Access()) if is_url(path) else absolute(path)


def as_shown(place: Location) -> Path | str:
    """For users, whose other libraries take a URL as text."""
    return str(place) if isinstance(place, Url) else place


def lies_in(place: Any, folder: Location) -> bool:
    """The two need not be of one kind."""
    return isinstance(place, Url) == isinstance(folder, Url) and place.is_relative_to(folder)


def is_same(folder: Location, other: Location) -> bool:
    """Two local paths can lead to one folder."""
    return folder.samefile(other) if isinstance(folder, Path) and isinstance(other, Path) else folder == other


def label(volume: Volume) -> str:
    return str(volume.path) if volume.host is None else f"{volume.path} on {volume.host}"


def checked_volumes(
    volumes: Volumes, root: Location, access: Access, is_remote: Callable[[str | None], bool] = lambda host: False
) -> list[Volume]:
    given = [root] if volumes is None else volumes
    listed = one_or_several(given)
    checked = [volume if isinstance(volume, Volume) else Volume(volume) for volume in listed]
    checked = [replace(volume, path=location_of(volume.path, access)) for volume in checked]
    if not checked:
        raise LakeError("volumes is empty. List at least one folder, or give None to use the lake's own.")
    for path in (str(volume.path) for volume in checked):
        if "=" in path:
            raise LakeError(f"The path {path!r} holds '=', which readers take for a partition. Rename it.")
        if isinstance(root, Url) and not is_url(path):
            raise LakeError(f"The lake {root} is in a bucket, so its volumes must be too, and {path} is local.")
    for inner, outer in permutations(checked, 2):
        on_two_machines = inner.host != outer.host and is_remote(inner.host) and is_remote(outer.host)
        if lies_in(inner.folder, outer.folder) and not on_two_machines:
            raise LakeError(f"The volumes {label(outer)} and {label(inner)} overlap. Give separate folders.")
    return checked


def describe(volume: Volume, root: Location, *, retired: bool = False) -> dict[str, Any]:
    """A manifest's entry. A volume inside the lake's folder is relative, so that the two move together."""
    path: Any = volume.folder
    stored = path.relative_to(root) if lies_in(path, root) else path
    return {"path": str(stored), "host": volume.host, "tier": volume.tier, "retired": retired}


def from_description(entry: dict[str, Any], root: Location, access: Access) -> Volume:
    return moved(Volume("/", host=entry["host"], tier=entry["tier"]), found_from(root, entry["path"], access))


def moved(volume: Volume, folder: Location) -> Volume:
    """In a bucket it no longer belongs to a host."""
    return Volume(folder, host=None if isinstance(folder, Url) else volume.host, tier=volume.tier)


def found_from(folder: Location, stored: str, access: Access | None = None) -> Location:
    """A stored path, which may be a URL, absolute, or relative to this folder."""
    if is_url(stored):
        return location_of(stored, access or (folder.access if isinstance(folder, Url) else None))
    return Path(stored) if stored.startswith("/") else folder / stored
