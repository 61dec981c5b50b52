"""The runs that a join's visits need: read where they are stored, and computed for the NBBO."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar, cast

import numpy as np

from m3lake.core.arrays import Ints
from m3lake.core.clock import EARLIEST
from m3lake.core.schemas import NBBO_EXCHANGE, standard_columns
from m3lake.engines.numba.nbbo import changes, without_venues_where_consolidated
from m3lake.engines.numba.turns import Work, turns_for, wanted_by
from m3lake.operations.answers import Answers
from m3lake.operations.nbbo import SIDES
from m3lake.operations.values import Values
from m3lake.operations.visits import JoinTask, share_of
from m3lake.storage.bare import bare_runs
from m3lake.storage.decoder.spans import FIRST_SPAN, STOP_SPAN, pages_in_spans
from m3lake.storage.decoder.tables import PAGED, WINDOW
from m3lake.storage.reader import BATCH_ROWS, Reader, Runs
from m3lake.storage.segments import Segments

Join = TypeVar("Join", bound=JoinTask)
# Gives a task's result from its runs, each of which has the position of its visit as WINDOW.
Answerer = Callable[[Join, Runs], list[Values]]
# Gives a call that writes the result of some work into the task's room.
Planner = Callable[[Join, Reader, Work], Callable[[], None]]

# The NBBO is computed from about so many quotes at a time.
_BATCH_QUOTES = 262_144
_FEWEST_SAMPLES, _VISITS_PER_SAMPLE = 3, 256
_KNOWN_FROM_THE_RUN = ("symbol", "exchange")


def answered(task: Join, columns: Iterable[str], answer: Answerer[Join]) -> list[Values]:
    """`columns` are those that `answer` reads. The task that it gets has room."""
    standard = standard_columns(task.segments.table)
    read = [name for name in dict.fromkeys(("time", *columns)) if name not in _KNOWN_FROM_THE_RUN]
    paged, task = [name for name in read if name in standard], _with_room(task)
    stored = _runs(task.segments, task, task.visits, read)
    lacking = None if task.quotes is None else np.bincount(stored.table[:, WINDOW], minlength=len(task.visits)) == 0
    needed = stored.in_spans(task.visits, task.starts, task.stops)
    needed.fetch(paged)
    if task.quotes is None or lacking is None or not lacking.any():
        return answer(task, needed)
    return in_parts(task, _stored_and_computed(task, needed, task.quotes, np.flatnonzero(lacking), paged), answer)


def in_turns(task: Join, columns: Iterable[str], plan: Planner[Join]) -> list[Values] | None:
    """The whole crew makes the planned call. None where the pages must first be fetched or decompressed."""
    crew = task.crew
    if crew is None or 0 in task.segments.facts[:, PAGED].tolist():
        return None
    step = 1 + len(task.visits) // (_FEWEST_SAMPLES + len(task.visits) // _VISITS_PER_SAMPLE)
    sampled = task.visits[::step].copy()
    sample = _runs(task.segments, task, sampled, None)
    # About one run of each visit, because the search may have to wait for the drive page by page.
    table = sample.table[:: 1 + len(sample) // len(sampled)].copy()
    table = sample.reader.call(pages_in_spans, table, sampled, task.starts, task.stops)
    if Runs(sample.reader, table).fetch(list(dict.fromkeys(("time", *columns)))):
        return None
    task = _with_room(task)
    work = work_on(task, sample)._replace(turns=turns_for(task.visits, crew.size), has_runs=False)
    # The call has only the room's addresses, and a helper may outlast an interrupted caller.
    crew.run(plan(task, sample.reader, work), keeping=task.answers.room)
    return cast(list[Values], task.answers.room)


def work_on(task: JoinTask, runs: Runs) -> Work:
    """All in one turn."""
    spans, turns = (task.visits, task.starts, task.stops), np.array([0, 0, len(task.visits)])
    return Work(*spans, turns, BATCH_ROWS, True, runs.table, task.symbols.text, task.symbols.bounds)


def in_parts(task: Join, parts: Iterable[tuple[Ints, Runs]], answer: Answerer[Join]) -> list[Values]:
    """Each part is some of the visits, and runs that count through those. Other visits have no tick."""
    spans, results = [], []
    for visits, runs in parts:
        part = replace(task, **share_of(visits, task.starts, task.stops, task.answers, in_place=True)._asdict())
        spans.append(part.spans)
        results.append(answer(_with_room(part), runs))
    return task.answers.from_parts(spans, results)


def as_part(task: JoinTask, runs: Runs) -> tuple[Ints, Runs]:
    own, table = np.unique(runs.table[:, WINDOW]), runs.table.copy()
    table[:, WINDOW] = own.searchsorted(table[:, WINDOW])
    return task.visits[own], Runs(runs.reader, table)


def _with_room(task: Join) -> Join:
    nothing, count, room = task.answers
    return task if room else replace(task, answers=Answers.with_new_room(nothing, count))


def _runs(segments: Segments, task: JoinTask, visits: Ints, columns: list[str] | None) -> Runs:
    symbols, day_ranges = wanted_by(visits)
    return Reader(segments, task.symbols, symbols, columns, day_ranges).runs


def _stored_and_computed(
    task: JoinTask, stored: Runs, quotes: Segments, lacking: Ints, columns: list[str]
) -> Iterator[tuple[Ints, Runs]]:
    """The computed rows are those that `write_nbbo` would store."""
    if len(stored):
        yield as_part(task, stored)
    visits, spans = task.visits[lacking], np.arange(len(lacking))
    runs = without_venues_where_consolidated(_runs(quotes, task, visits, list(SIDES)))
    # A quote may stand all day, so each visit needs all its quotes until the end of its last span.
    stops = task.stops[visits[:, STOP_SPAN] - 1]
    visits[:, FIRST_SPAN], visits[:, STOP_SPAN] = spans, spans + 1
    for batch in runs.in_spans(visits, np.full(len(visits), EARLIEST), stops).batches(rows=_BATCH_QUOTES):
        rows = changes(batch, WINDOW)
        if count := len(rows["time"]):
            own = np.unique(batch.table[:, WINDOW])
            bounds = np.unique(np.append(rows["symbol"].searchsorted(own), count))
            if "seq" in columns:
                rows["seq"] = np.arange(count) - bounds[:-1].repeat(np.diff(bounds))
            wanted = {name: rows[name] for name in columns if name in rows}
            yield (
                task.visits[lacking[rows["symbol"][bounds[:-1]]]],
                bare_runs(task.segments, NBBO_EXCHANGE, wanted, bounds),
            )
