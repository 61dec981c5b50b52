"""What every runner does with an operation."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

from polars.exceptions import PanicException

from m3lake.core.errors import LakeError
from m3lake.engines.registry import engine_named
from m3lake.operations.query import Places, Query
from m3lake.operations.tasks import Crew, Engine, Plan, Result, Task
from m3lake.storage.snapshot import Snapshot
from m3lake.storage.stored import check_segments

Item = TypeVar("Item")


class Runner(Protocol):
    @property
    def threads(self) -> int:
        """Of one worker."""

    def places(self) -> Places | None: ...

    def run(self, plan: Plan[Result], engine: Engine) -> Result: ...

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]: ...


def run_operation(
    runner: Runner, snapshot: Snapshot, engine: str, operation: Callable[..., Plan[Result]], *arguments: Any
) -> Result:
    places = runner.places()
    own_threads = Crew(runner.threads, runner.map) if places is None else None
    query = Query(snapshot, engine_named(engine), runner.threads, places, own_threads)
    return runner.run(operation(query, *arguments), query.engine)


def run_rounds(plan: Plan[Result], run_round: Callable[[Sequence[Task]], list[Any]]) -> Result:
    try:
        tasks = next(plan)
        while True:
            tasks = plan.send(run_round(tasks))
    except StopIteration as finished:
        result: Result = finished.value
        return result
    finally:
        plan.close()


def run_task(engine: Engine, task: Task) -> Any:
    try:
        return task.run(engine)
    except (LakeError, MemoryError):
        raise
    except (Exception, PanicException):
        # Damaged bytes can decode to values that trip any later step. With sound files, the fault is ours.
        for segments in task.all_segments:
            check_segments(segments)
        raise
