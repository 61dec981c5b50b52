"""What stands behind a `Lake`: its catalog, its live rows, and where its work runs.

The package's own views, benchmarks and commands get it from `m3lake.lake.internals_of`. It is not for users.
"""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from m3lake.catalog.adjustments import Adjustments
from m3lake.catalog.catalog import Catalog
from m3lake.catalog.snapshot import Snapshot
from m3lake.core.errors import LakeError, UnreachableError
from m3lake.live.in_buckets import NoLiveRows
from m3lake.live.unflushed import Unflushed
from m3lake.runners.running import Result, Runner, in_turns, query_on, run_operation
from m3lake.runners.threads import ThreadRunner, shared_runner


class Internals:
    """An operation, here, is a function that takes a `Query` and then its own arguments."""

    def __init__(self, catalog: Catalog, runner: Runner | None = None, adjustments: Adjustments | None = None) -> None:
        """With `adjustments`, the catalog must be this lake's own, because it becomes read-only."""
        self.catalog, self._adjustments = catalog, adjustments
        catalog.is_adjusted |= adjustments is not None
        # The latest snapshot, and the same adjusted.
        self._adjusted: tuple[Snapshot, Snapshot] | None = None
        self.unflushed = Unflushed.of(catalog) if isinstance(catalog.root, Path) else NoLiveRows(catalog)
        self.own_runner = runner

    @property
    def runner(self) -> Runner:
        return self.own_runner or shared_runner()

    def here(self, call: str) -> ThreadRunner:
        """This process's threads, for a call that no worker of a cluster can take."""
        self.catalog.check_volumes_are_here(call)
        return runner if isinstance(runner := self.runner, ThreadRunner) else shared_runner()

    def ready_to_write(self, call: str, tables: Collection[str] | None = None) -> ThreadRunner:
        """The threads for a write. The tables' live rows are stored first, so that the write comes after them."""
        self.catalog.check_writable()
        runner = self.here(call)
        self.unflushed.flush(self.catalog, tables)
        return runner

    def snapshot(self) -> Snapshot:
        """Stored and live rows, for queries. A write starts from the catalog's own snapshot, which has only files."""
        stored, known = self.unflushed.snapshot(self.catalog), self._adjusted
        if self._adjustments is None:
            return stored
        if not known or known[0] is not stored:
            known = self._adjusted = stored, stored.adjusted(self._adjustments)
        return known[1]

    def run(self, engine: str, operation: Callable[..., Result], *arguments: Any) -> Result:
        return self.run_on(self.snapshot(), engine, operation, *arguments)

    def run_on(self, state: Snapshot, engine: str, operation: Callable[..., Result], *arguments: Any) -> Result:
        with self.reading(state):
            return run_operation(self.runner, state, engine, operation, *arguments)

    def stream(self, operation: Callable[..., Iterator[Result]], *arguments: Any) -> Iterator[Result]:
        """The arguments are checked, and the version is fixed, before the first item is asked for."""
        state = self.snapshot()
        stream = in_turns(self.runner, operation(query_on(self.runner, state), *arguments))

        def explained() -> Iterator[Result]:
            with self.reading(state):
                yield from stream

        return explained()

    @contextmanager
    def reading(self, state: Snapshot) -> Iterator[None]:
        try:
            yield
        except UnreachableError:
            raise
        except LakeError:
            # A file that vacuum freed under the query would otherwise be reported as lost.
            self.catalog.check_kept(state.version)
            raise
