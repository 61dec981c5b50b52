"""The numbered, immutable files that say what each commit changed."""

import base64
import shlex
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, repeat
from operator import not_
from typing import Any, Literal, NamedTuple, get_args

import pyarrow as pa

from m3lake.catalog.records import FileRecord
from m3lake.catalog.sealed import seal, unseal
from m3lake.core.errors import LakeError, explaining_os_errors, passing_over_damage
from m3lake.store.storage import Location, storage_of

METADATA_FOLDER = "_m3lake"
CHECKPOINT = "checkpoint"
# The action of an empty manifest that `salvage` put in the place of a lost one. Its version does not open.
LOST = "lost"

# oldest: vacuum has given up the versions before this one. swept: it has freed what commits up to it removed.
# newest: the lake has reached this version, which shows the loss of its last manifest.
Mark = Literal["oldest", "swept", "newest"]

# A writer that needs several takes them in this order.
Lock = Literal["upkeep", "numbering", "commit"]


class Extent(NamedTuple):
    """How far a lake's history goes. Each is -1 where there is no trace of any version."""

    # The last version that has a manifest.
    newest: int
    # The last version that a manifest, a mark or a checkpoint names. If it is higher, manifests are lost.
    reached: int


@dataclass
class Change:
    """One commit. A checkpoint is the change that leads from an empty lake to its version."""

    version: int = 0
    id: str = ""
    time: str = ""
    action: str = ""
    # These replace earlier values key by key.
    settings: dict[str, Any] = field(default_factory=dict)
    extra_columns: dict[str, pa.Schema] = field(default_factory=dict)
    highest_seq: dict[str, int] = field(default_factory=dict)
    # Names that the lake had not held before.
    symbols: list[str] = field(default_factory=list)
    exchanges: list[str] = field(default_factory=list)
    added: list[FileRecord] = field(default_factory=list)
    removed: list[FileRecord] = field(default_factory=list)


class ManifestFolder:
    def __init__(self, root: Location) -> None:
        self.storage = storage_of(root)
        self.folder = root / METADATA_FOLDER
        self.writers = self.folder / "writers"
        self._commits = self.folder / "commits"
        self._checkpoints = self.folder / "checkpoints"
        # The stamp of the folder of commits, and the newest version that it held then.
        self._listed: tuple[object, int] = None, -1

    def make(self) -> None:
        for folder in (self._commits, self._checkpoints, self.writers):
            for changed in self.storage.make_folders(folder):
                self.storage.sync(changed)

    def locked(self, name: Lock) -> AbstractContextManager[object]:
        return self.storage.locked(self.folder / f"{name}.lock")

    def commit_path(self, version: int) -> Location:
        return self._commits / _name(version)

    def extent(self) -> Extent:
        """Lists the commits, so that neither a lost manifest nor a miss that NFS remembers is taken for their end."""
        # Marks and checkpoints are made after their commit, so they are read first.
        listings: list[Callable[[], list[int]]] = [partial(self._marks, *get_args(Mark)), self.checkpoints]
        reached = max(chain(*self.storage.each(lambda listing: listing(), listings)), default=-1)
        stamp, (listed_at, newest) = self.storage.folder_stamp(self._commits), self._listed
        # Listing an unchanged folder again would make each commit slower than the one before.
        if stamp is None or stamp != listed_at or newest < reached:
            from_reached = _versions_in(self._commits, _name(reached - 1)) if reached > 0 else []
            newest = max(from_reached or _versions_in(self._commits), default=-1)
            self._listed = stamp, newest
        return Extent(newest, max(reached, newest))

    def check_none_lost(self, extent: Extent) -> None:
        newest, reached = extent
        if reached == newest:
            return
        root = str(self.folder.parent)
        lost = (
            f"The manifest {self.commit_path(reached)} is lost. Restore it"
            if reached == newest + 1
            else f"The manifests from {self.commit_path(newest + 1)} to version {reached} are lost. Restore them"
        )
        way_on = (
            f" Or go on from version {newest} with m3lake.salvage({root!r}) or `m3lake salvage {shlex.quote(root)}`, "
            "which keeps the files that were written after it."
        )
        raise LakeError(f"{lost} from a backup.{way_on if newest >= 0 else ''}")

    def stamp(self, version: int) -> object:
        """Of a manifest. None if it is missing, or if only its content can tell."""
        return self.storage.stamp(self.commit_path(version))

    def look_from(self, version: int) -> tuple[object, int]:
        """A manifest's stamp, and a later version if there is one."""
        stamp, later = self.storage.stamp_and_later(self._commits, _name(version), _name(version + 1))
        return stamp, max(_versions_among(later), default=version) if later else version

    def read(self, version: int) -> Change:
        return _decode(self.commit_path(version))

    def read_range(self, first: int, last: int) -> Iterator[Change]:
        return self.storage.each(self.read, range(first, last + 1))

    def publish(self, change: Change, drafts: Location) -> None:
        """Of the version after the newest. Raises FileExistsError if another writer was first."""
        self.storage.publish(self.commit_path(change.version), _encode(change), drafts)
        self._listed = self.storage.folder_stamp(self._commits), change.version

    def changes_up_to(self, version: int) -> Iterator[Change]:
        """The fewest changes that lead from an empty lake to a version."""
        first = 0
        for number in sorted(self.checkpoints(), reverse=True):
            if number <= version and not first:
                # The commits hold everything, so a checkpoint that is damaged or just replaced is passed over.
                with passing_over_damage():
                    yield self.read_checkpoint(number)
                    first = number + 1
        yield from self.read_range(first, version)

    def checkpoints(self) -> list[int]:
        return _versions_in(self._checkpoints)

    def checkpoint_path(self, version: int) -> Location:
        return self._checkpoints / _name(version)

    def read_checkpoint(self, version: int) -> Change:
        return _decode(self.checkpoint_path(version), checkpoint=True)

    def write_checkpoint(self, change: Change, drafts: Location) -> None:
        # Some ways of copying a lake leave out empty folders.
        self.storage.make_folders(self._checkpoints)
        self.storage.publish(self.checkpoint_path(change.version), _encode(change), drafts)
        for version in self.checkpoints():
            if version < change.version:
                self.checkpoint_path(version).unlink(missing_ok=True)

    def mark(self, name: Mark) -> int:
        return max(self._marks(name), default=0)

    def raise_mark(self, name: Mark, version: int) -> None:
        """A mark is the name of an empty file, so that vacuum can set one on a full disk."""
        marks = self._marks(name)
        if version > max(marks, default=0):
            (self.folder / f"{name}-{version:012}").touch()
            for lower in marks:
                (self.folder / f"{name}-{lower:012}").unlink(missing_ok=True)

    def _marks(self, *names: Mark) -> list[int]:
        parts = (entry.partition("-") for entry in self.storage.names_in(self.folder))
        return [int(number) for kind, _, number in parts if kind in names and number.isdecimal()]


def lake_exists(root: Location) -> bool:
    return bool(_versions_in(root / METADATA_FOLDER / "commits"))


def _name(version: int) -> str:
    return f"{version:012}.json"


def _versions_in(folder: Location, after: str = "") -> list[int]:
    with explaining_os_errors(f"list {folder}"):
        return _versions_among(storage_of(folder).names_in(folder, after))


def _versions_among(names: list[str]) -> list[int]:
    parts = (name.partition(".") for name in names)
    return [int(number) for number, _, suffix in parts if suffix == "json" and number.isdecimal()]


def _encode(change: Change) -> bytes:
    schemas = {table: base64.b64encode(schema.serialize()).decode() for table, schema in change.extra_columns.items()}
    return seal(vars(change) | {"extra_columns": schemas, "file_fields": FileRecord._fields})


def _decode(path: Location, *, checkpoint: bool = False) -> Change:
    content = unseal(path, "manifest")
    if content.get("version") != int(path.stem) or (content["action"] == CHECKPOINT) != checkpoint:
        raise LakeError(f"The manifest {path} holds another file's content. Restore it from a backup.")
    names = content.pop("file_fields")
    for files in ("added", "removed"):
        content[files] = _records(names, content[files])
    content["extra_columns"] = {
        table: pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema)))
        for table, schema in content["extra_columns"].items()
    }
    return Change(**content)


def _records(names: list[str], rows: list[list[Any]]) -> list[FileRecord]:
    """By the fields' names. One that an earlier format lacks has its default."""
    if not rows:
        return []
    fields: dict[str, Iterable[Any]] = {name: repeat(value) for name, value in FileRecord._field_defaults.items()}
    fields |= zip(names, zip(*rows, strict=True), strict=True)
    fields["extra_columns"] = map(tuple, fields["extra_columns"])
    if "paged" in fields:
        # Format 1's word for the opposite.
        fields["compressed"] = map(not_, fields["paged"])
    return list(map(FileRecord, *(fields[name] for name in FileRecord._fields)))
