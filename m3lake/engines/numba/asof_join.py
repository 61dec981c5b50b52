from m3lake.engines.numba.cells import LAST, dealt, outermost
from m3lake.engines.numba.visited import Ticks, tick_batches, values_of
from m3lake.operations.answers import Found
from m3lake.operations.asof_join import AsOf


def compute(task: AsOf) -> list[Found]:
    return [_latest(task, ticks) for ticks in tick_batches(task)]


def _latest(task: AsOf, ticks: Ticks) -> Found:
    latest = dealt(ticks, task.visits, task.stops)
    # With one run to a visit, as in the NBBO, the last of a run is the last of all.
    if not (ticks.visits[1:] > ticks.visits[:-1]).all():
        latest = outermost(ticks, latest, LAST)
    return Found(latest.cells + latest.base, [values_of(task, ticks, name, latest.rows) for name in task.columns])
