"""One atomic commit: stage files, link them into place, publish a manifest."""

import datetime as dt
import itertools
import random
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from operator import attrgetter
from types import TracebackType
from typing import Any, Self, TypeVar

import pyarrow as pa

from m3lake.catalog import extras, numbering
from m3lake.catalog.abandoned import clear_uploads
from m3lake.catalog.carry import nbbo_days_of
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.manifest import Change
from m3lake.catalog.placement import Placement
from m3lake.catalog.records import FileRecord, partition_folder
from m3lake.catalog.workspace import Workspace
from m3lake.core.errors import LakeError, explaining_os_errors, listing
from m3lake.store.objects import InDoubtError
from m3lake.store.storage import Location, storage_of
from m3lake.store.volumes import Volume, describe, label
from m3lake.write.staging import FileTarget, StagedFile
from m3lake.write.stored import StoredFile

Result = TypeVar("Result")

CHECKPOINT_EVERY = 128
# The setting that lists the writers whose files vacuum has removed, or is about to.
SHUT_OUT = "shut_out"
_ARRIVALS_PER_COMMIT = 1 << 24
_ATTEMPTS = 8
# In a bucket. Each lost race is another writer's commit, so the lake as a whole always moves on.
_RACES, _LONGEST_PAUSE_SECONDS = 500, 0.25


class ConflictError(LakeError):
    """Another writer changed files that this commit was computed from."""


class _LostRaceError(Exception):
    """Another writer, whom no lock kept out, has made the next version."""


class Transaction:
    """Nothing is visible before `commit`, and leaving the `with` block clears whatever was not committed."""

    def __init__(self, catalog: Catalog, action: str) -> None:
        catalog.check_writable()
        self.catalog = catalog
        self.settings: dict[str, Any] = {}
        self._action = action
        self._placement = Placement(catalog)
        self._file_numbers = itertools.count()
        # Those with arrival 0 get theirs from the commit.
        self._added: list[StoredFile] = []
        self._days_of_outdated_nbbo: set[int] = set()
        self._new_listed: list[Volume] = []
        self._new_in_use: dict[int, Volume] = {}
        self._volumes_before: tuple[list[Volume], dict[int, Volume]] | None = None
        self._joining: dict[int, Location] = {}
        # Inside `alone`, the version that it began with.
        self._alone_at: int | None = None
        self._symbols: set[str] = set()
        # Only those that this commit declares. A stored one among them would come back if it were dropped meanwhile.
        self._extra_columns: dict[str, pa.Schema] = {}
        # Each table's stored columns, as they were when first seen. Staged files may hold them.
        self._seen_types: dict[str, dict[str, pa.DataType]] = {}
        self._dropped_columns: dict[str, Collection[str]] = {}
        self._highest_seq: dict[str, int] = {}
        self._next_seq: dict[str, int] = {}
        self._removed: dict[str, FileRecord] = {}
        self._expected: dict[tuple[str, int], set[str]] = {}
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        with explaining_os_errors(f"write to the lake at {self.catalog.root}"):
            self.catalog.refresh()
            self._workspace = Workspace(self.catalog)
        self._cleanup.callback(self._workspace.close)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        # What cannot be cleared now is cleared by the next writer.
        with suppress(OSError, LakeError):
            self._cleanup.close()

    @property
    def volumes(self) -> dict[int, Volume]:
        """Those in use once this commits."""
        return self._new_in_use or self.catalog.volumes_in_use

    @property
    def listed_volumes(self) -> list[Volume]:
        """With the retired ones."""
        return self._new_listed or self.catalog.volumes

    def set_volumes(self, volumes: list[Volume], in_use: Collection[int]) -> None:
        """`volumes` has a place for every earlier one, then the new ones. The caller holds the upkeep lock."""
        known, self._volumes_before = len(self.catalog.volumes), (self.catalog.volumes, self.catalog.volumes_in_use)
        self._joining = joining = {number: volumes[number].folder for number in range(known, len(volumes))}
        if joining:
            with explaining_os_errors(f"add the volume {listing(map(str, joining.values()))}"):
                self._workspace.claim(joining)
        self._new_listed, self._new_in_use = volumes, {number: volumes[number] for number in sorted(in_use)}
        if self._new_in_use != self.catalog.volumes_in_use or volumes != self.catalog.volumes:
            self.settings["volumes"] = [
                describe(volume, self.catalog.root, retired=number not in in_use)
                for number, volume in enumerate(volumes)
            ]

    def compresses_on(self, volume: int) -> bool:
        return bool(self.catalog.settings["compression"] == "zstd" or self.listed_volumes[volume].tier == "cold")

    def target(self, table: str, day: int, exchange: str, expected_bytes: int) -> FileTarget:
        """Reserve a place for a file. Give what it wrote to `add`."""
        partition_folder(table, day, exchange)
        volume = self._placement.choose(table, day, exchange, expected_bytes, self.volumes)
        return self.target_on(volume, table, day, exchange)

    def target_on(self, volume: int, table: str, day: int, exchange: str) -> FileTarget:
        place, name = self.listed_volumes[volume], f"{self._workspace.id}-{next(self._file_numbers)}.parquet"
        with explaining_os_errors(f"write to the volume {label(place)}"):
            path = self._workspace.staging_place(volume, place, partition_folder(table, day, exchange), name)
        return FileTarget(table, day, exchange, volume, path, self.compresses_on(volume), place.host)

    def add(self, staged: StagedFile | None, *, derived: bool = False) -> None:
        """Files arrive in the order of these calls."""
        if staged is None:
            return
        table = staged.record.table
        seen = self._seen_types.get(table, {})
        self.declare(table, pa.schema(own for own in staged.extra_columns if seen.get(own.name) != own.type))
        self._added.append(StoredFile(staged.path, staged.record._replace(derived=derived, arrival=0)))
        self._note_changed([staged.record])
        self._symbols.update(staged.symbols.to_pylist())
        self._highest_seq[table] = max(staged.highest_seq, self._highest_seq.get(table, staged.highest_seq))

    def declare(self, table: str, extra_columns: pa.Schema) -> None:
        extras.merged(table, self.extra_columns(table), extra_columns)
        self._extra_columns[table] = extras.merged(table, self._extra_columns.get(table, pa.schema([])), extra_columns)

    def undeclare(self, table: str, names: Collection[str]) -> None:
        """The caller sees to it that no file or live row holds these columns once this commits."""
        self._dropped_columns[table] = names
        self._extra_columns.setdefault(table, pa.schema([]))

    def extra_columns(self, table: str) -> pa.Schema:
        """Those that this commit adds, and all those stored by now: a rewrite would drop any that it did not know."""
        with self.catalog.mutex:
            extras.check_table_name(table, [*self.catalog.extra_columns, *self._extra_columns])
            stored = self.catalog.extra_columns.get(table, pa.schema([]))
            types = dict(zip(stored.names, stored.types, strict=True))
            self._seen_types[table] = types | self._seen_types.get(table, {})
        merged = extras.merged(table, stored, self._extra_columns.get(table, pa.schema([])))
        return pa.schema(field for field in merged if field.name not in self._dropped_columns.get(table, ()))

    def remove(self, records: Iterable[FileRecord]) -> None:
        removed = {record.name: record for record in records}
        self._removed |= removed
        self._note_changed(removed.values())

    def swap(self, old: list[FileRecord], new: list[StoredFile], *, same_ticks: bool) -> None:
        """Put staged files where consecutive files of a partition stood, so that ties keep their order."""
        self._removed |= {record.name: record for record in old}
        last = max(old, key=attrgetter("arrival"))
        self._added += [
            StoredFile(file.path, file.record._replace(arrival=last.arrival, derived=last.derived)) for file in new
        ]
        if not same_ticks:
            self._note_changed(old)

    def expect(self, table: str, day: int, records: Iterable[FileRecord]) -> None:
        """Commit only if these are still the table's files on that day."""
        self._expected[table, day] = {record.name for record in records}

    def reserve_seq(self, table: str, count: int, above: int) -> int:
        """The first of `count` numbers above `above` and all that the table holds."""
        if not self._next_seq:
            # Held until the commit is done, or two writers would hand out the same numbers.
            self._cleanup.enter_context(self.catalog.locked("numbering"))
        highest = max(above, self.catalog.highest_seq.get(table, -1), self._highest_seq.get(table, -1))
        first = numbering.claim(self.catalog.root, table, max(highest + 1, self._next_seq.get(table, 0)), count)
        self._next_seq[table] = first + count
        return first

    def alone(self, step: Callable[[], Result]) -> Result:
        """Run a step that reads the catalog and then commits, with no other writer's commit in between.

        On a drive a lock sees to that. In a bucket, the step is taken back and run again if there was one.
        """
        if self._alone_at is not None:
            return step()
        catalog, rewrites = self.catalog, 0
        for race in range(_RACES):
            files_before = self._workspace.upload_count
            before = list(self._added), dict(self._removed), set(self._days_of_outdated_nbbo)
            with explaining_os_errors(f"commit to the lake at {catalog.root}"), catalog.locked("commit"):
                try:
                    self._alone_at = catalog.version
                    return step()
                except _LostRaceError:
                    self._added, self._removed, self._days_of_outdated_nbbo = before
                finally:
                    self._alone_at = None
            # Every such round leaves files in the bucket until the end.
            if (rewrites := rewrites + (self._workspace.upload_count > files_before)) == _ATTEMPTS:
                break
            time.sleep(random.uniform(0, min(0.01 * 2**race, _LONGEST_PAUSE_SECONDS)))
        raise LakeError(
            f"Other writers kept changing the lake during this {self._action}. Nothing was stored. Try again when they "
            "have done with its dates."
        )

    def commit(self, *, even_without_files: bool = False) -> None:
        if not (self._added or self._removed or self.settings or self._dropped_columns or even_without_files):
            return
        catalog, version = self.catalog, self.alone(self._publish)
        # The commit stands, so no failure from here on may look like a failed write.
        with suppress(LakeError, OSError):
            # Without a lock, a rival that failed may have given back the same new volume.
            for number, folder in self._joining.items() if not catalog.manifests.storage.HAS_LOCKS else ():
                catalog.owner.take_over(number, folder)
            catalog.refresh(version)
            if version % CHECKPOINT_EVERY == 0:
                catalog.manifests.write_checkpoint(catalog.checkpoint(), self._workspace.folder)

    def _publish(self) -> int:
        catalog, workspace = self.catalog, self._workspace
        self._added = list(map(self._off_retired_volume, self._added))
        with catalog.mutex:
            if catalog.version != self._alone_at:
                raise _LostRaceError
            self._check_not_overruled()
            self._check_unchanged()
            self._check_columns_kept()
            change = self._change()
        self._link_into_place(change)
        try:
            workspace.is_in_doubt = True
            catalog.manifests.publish(change, workspace.folder)
        except InDoubtError as error:
            raise LakeError(
                f"{error} It is not known whether this {self._action} was stored, as version {change.version}. Once "
                "the store answers, look at versions() before you try again, or the ticks may be stored twice."
            ) from None
        except FileExistsError:
            if catalog.manifests.storage.HAS_LOCKS:
                raise
            # By its checked content: were this writer's own commit taken for a rival's, its files would be removed.
            if catalog.manifests.read(change.version).id != workspace.id:
                workspace.is_in_doubt = False
                raise _LostRaceError from None
        workspace.settle(change.added)
        with suppress(OSError):
            catalog.manifests.raise_mark("newest", change.version)
        return change.version

    def _note_changed(self, records: Iterable[FileRecord]) -> None:
        self._days_of_outdated_nbbo.update(
            day for own in records if own.table == "quotes" for day in nbbo_days_of(own, self.catalog.clock)
        )

    def _off_retired_volume(self, file: StoredFile) -> StoredFile:
        """A rebalance may have retired the volume since the file was staged, and its drive is about to go."""
        if file.record.volume in self.volumes:
            return file
        return self.target(*file.record.partition, file.record.bytes).copy(file)

    def _check_not_overruled(self) -> None:
        """On a drive, locks prevent both."""
        catalog = self.catalog
        if self._workspace.id in catalog.settings.get(SHUT_OUT, ()):
            raise LakeError(
                f"This {self._action} gave no sign of life for so long that vacuum has removed its files. Nothing was "
                "stored. Try again."
            )
        if self._volumes_before not in (None, (catalog.volumes, catalog.volumes_in_use)):
            raise ConflictError(
                f"Another writer changed the lake's volumes during this {self._action}. Nothing was stored. Try again."
            )

    def _check_unchanged(self) -> None:
        def names_on(table: str, day: int) -> set[str]:
            return {record.name for record in self.catalog.files_on(table, day)}

        changed = [key for key, names in self._expected.items() if names != names_on(*key)]
        changed += [(file.table, file.day) for file in self._removed.values() if not self.catalog.holds([file])]
        if changed:
            raise ConflictError(
                f"Another writer changed table {changed[0][0]!r} during this {self._action}. "
                "Nothing was stored. Try again."
            )

    def _check_columns_kept(self) -> None:
        """A file with a column that the table no longer has would be misread once the name takes another type."""
        for table, names in {(file.record.table, file.record.extra_columns) for file in self._added}:
            if borrowed := set(names).difference(self._extra_columns.get(table, pa.schema([])).names):
                types = {field.name: field.type for field in self.extra_columns(table)}
                if gone := [
                    name for name in borrowed if name not in types or types[name] != self._seen_types[table][name]
                ]:
                    raise ConflictError(
                        f"Another writer dropped the column {min(gone)!r} of table {table!r} during this "
                        f"{self._action}. Nothing was stored. Try again."
                    )

    def _change(self) -> Change:
        catalog, version = self.catalog, self.catalog.version + 1
        removed = dict(self._removed)
        # An NBBO computed from other quotes would go on giving wrong answers.
        for day in self._days_of_outdated_nbbo:
            removed |= {file.name: file for file in catalog.files_on("nbbo", day) if file.derived}
        extra_columns = {}
        for table in self._extra_columns:
            stored, merged = catalog.extra_columns.get(table), self.extra_columns(table)
            if stored is None or merged != stored:
                extra_columns[table] = merged
        return Change(
            version=version,
            id=self._workspace.id,
            time=dt.datetime.now(dt.UTC).isoformat(),
            action=self._action,
            settings=self.settings,
            extra_columns=extra_columns,
            highest_seq={
                table: max(seq, catalog.highest_seq.get(table, seq)) for table, seq in self._highest_seq.items()
            },
            symbols=sorted(self._symbols - catalog.symbols),
            exchanges=sorted({file.record.exchange for file in self._added} - catalog.exchanges),
            added=[
                file.record._replace(arrival=file.record.arrival or version * _ARRIVALS_PER_COMMIT + position)
                for position, file in enumerate(self._added)
            ],
            removed=list(removed.values()),
        )

    def _link_into_place(self, change: Change) -> None:
        self._workspace.announce(change.version, change.added)
        links = defaultdict(list)
        for file in self._added:
            volume = self.listed_volumes[file.record.volume]
            links[volume.host, storage_of(volume.folder).link].append(
                (file.path, volume.folder / file.record.relative_path)
            )
        # A manifest that outlived its files' names in a power cut would describe ticks that are gone.
        for (host, link), own_links in links.items():
            self.catalog.hosts.call(host, link, own_links)


@contextmanager
def upkeep_transaction(catalog: Catalog, action: str) -> Iterator[Transaction]:
    """One at a time: two would rewrite the same files, or each change the volumes without the other's change.

    In a bucket two can run at once, and the checks of the later commit leave out or refuse what the earlier has done.
    """
    transaction = Transaction(catalog, action)
    with ExitStack() as stack:
        with explaining_os_errors(f"write to the lake at {catalog.root}"):
            stack.enter_context(catalog.locked("upkeep"))
            if catalog.manifests.storage.HAS_LOCKS:
                clear_uploads(catalog)
        yield stack.enter_context(transaction)


def retrying(catalog: Catalog, action: str, attempt: Callable[[Transaction], object]) -> None:
    """Run a write that reads the lake first, and start it again if another writer changed what it read."""
    for attempts_left in reversed(range(_ATTEMPTS)):
        try:
            with Transaction(catalog, action) as transaction:
                attempt(transaction)
            return
        except ConflictError:
            if not attempts_left:
                raise
