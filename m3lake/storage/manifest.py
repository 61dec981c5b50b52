"""The numbered, immutable files that say what each commit changed."""

import base64
from collections.abc import Iterator
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from itertools import starmap
from pathlib import Path
from typing import Any, Literal

import pyarrow as pa

from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.storage import durable
from m3lake.storage.records import FileRecord
from m3lake.storage.sealed import seal, unseal

METADATA_FOLDER = "_m3lake"
CHECKPOINT = "checkpoint"

# oldest: vacuum has given up the versions before this one. swept: it has freed what commits up to it removed.
# newest: the lake has reached this version, which shows the loss of its last manifest.
Mark = Literal["oldest", "swept", "newest"]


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
    def __init__(self, root: Path) -> None:
        self.folder = root / METADATA_FOLDER
        self.writers = self.folder / "writers"
        self._commits = self.folder / "commits"
        self._checkpoints = self.folder / "checkpoints"
        self._commit_prefix = f"{self._commits}/"

    def make(self) -> None:
        for folder in (self._commits, self._checkpoints, self.writers):
            for changed in durable.make_folders(folder):
                durable.sync(changed)

    def locked(self, name: Literal["upkeep", "numbering", "commit"]) -> AbstractContextManager[None]:
        """A writer that needs several takes them in that order."""
        return durable.locked(self.folder / f"{name}.lock")

    def commit_path(self, version: int) -> str:
        return f"{self._commit_prefix}{version:012}.json"

    def newest_version(self) -> int | None:
        """Lists the folder, so that a lost manifest is not taken for the end of the history."""
        return max(_versions_in(self._commits), default=None)

    def read(self, version: int) -> Change:
        return _decode(Path(self.commit_path(version)))

    def publish(self, change: Change, drafts: Path) -> None:
        durable.publish(Path(self.commit_path(change.version)), _encode(change), drafts)

    def changes_up_to(self, version: int) -> Iterator[Change]:
        """The fewest changes that lead from an empty lake to a version."""
        first = 0
        for number in sorted(self.checkpoints(), reverse=True):
            if number <= version and not first:
                # The commits hold everything, so a checkpoint that is damaged or just replaced is passed over.
                with suppress(LakeError):
                    yield self.read_checkpoint(number)
                    first = number + 1
        yield from map(self.read, range(first, version + 1))

    def checkpoints(self) -> list[int]:
        return _versions_in(self._checkpoints)

    def checkpoint_path(self, version: int) -> Path:
        return self._checkpoints / f"{version:012}.json"

    def read_checkpoint(self, version: int) -> Change:
        return _decode(self.checkpoint_path(version), checkpoint=True)

    def write_checkpoint(self, change: Change, drafts: Path) -> None:
        # Some ways of copying a lake leave out empty folders.
        self._checkpoints.mkdir(exist_ok=True)
        durable.publish(self.checkpoint_path(change.version), _encode(change), drafts)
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

    def _marks(self, name: Mark) -> list[int]:
        parts = (entry.name.partition("-") for entry in self.folder.iterdir())
        return [int(number) for kind, _, number in parts if kind == name and number.isdecimal()]


def lake_exists(root: Path) -> bool:
    return ManifestFolder(root).newest_version() is not None


def _versions_in(folder: Path) -> list[int]:
    """Not by `glob`, which takes a folder that it cannot read for an empty one."""
    with explaining_os_errors(f"list {folder}"):
        try:
            return [int(path.stem) for path in folder.iterdir() if path.suffix == ".json" and path.stem.isdecimal()]
        except (FileNotFoundError, NotADirectoryError):
            return []


def _encode(change: Change) -> bytes:
    schemas = {table: base64.b64encode(schema.serialize()).decode() for table, schema in change.extra_columns.items()}
    return seal(vars(change) | {"extra_columns": schemas, "file_fields": FileRecord._fields})


def _decode(path: Path, *, checkpoint: bool = False) -> Change:
    content = unseal(path, "manifest")
    if content.get("version") != int(path.stem) or (content["action"] == CHECKPOINT) != checkpoint:
        raise LakeError(f"The manifest {path} holds another file's content. Restore it from a backup.")
    del content["file_fields"]
    extras = FileRecord._fields.index("extra_columns")
    for files in ("added", "removed"):
        for row in content[files]:
            row[extras] = tuple(row[extras])
        content[files] = list(starmap(FileRecord, content[files]))
    content["extra_columns"] = {
        table: pa.ipc.read_schema(pa.py_buffer(base64.b64decode(schema)))
        for table, schema in content["extra_columns"].items()
    }
    return Change(**content)
