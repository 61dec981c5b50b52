"""How a writer shows that it lives where nothing locks: it keeps rewriting an object."""

import datetime as dt
import itertools
import threading
import time
from contextlib import suppress

from m3lake.core.progress import progress_bar
from m3lake.store import objects
from m3lake.store.urls import Url

BEAT_SECONDS, SILENCE_SECONDS = 4.0, 20.0
_NAME = "alive"
# The clocks of a store and its clients differ by less. A store refuses a request that is a quarter of an hour off.
_CLOCK_SECONDS = 3600
# The lakes whose store has been seen to honour conditions.
_checked: set[Url] = set()


class Heartbeat:
    def __init__(self, writer: Url) -> None:
        self._path, self._stopped = writer / _NAME, threading.Event()
        self._path.touch()
        if writer.parent not in _checked:
            try:
                objects.check_conditions(self._path)
            except BaseException:
                objects.remove_tree(writer)
                raise
            _checked.add(writer.parent)
        self._thread = threading.Thread(target=self._beat, name="m3lake-heartbeat", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._stopped.set()
        self._thread.join()

    def _beat(self) -> None:
        for count in itertools.count():
            if self._stopped.wait(BEAT_SECONDS):
                return
            with suppress(OSError):
                objects.publish(self._path, b"%d" % count, None, replace=True)


def silent_writers(writers: list[Url], seconds: float) -> list[Url]:
    """Those that gave no sign of life for so long. It watches recent ones, and so does not trust the store's clock.

    A silent writer may only be slow. Nothing of its may be removed before a commit has shut it out.
    """
    now, silent, watched = dt.datetime.now(dt.UTC), [], {}
    for writer in writers:
        entry = (writer / _NAME).entry()
        if not entry and not objects.names_in(writer):
            # It has just ended.
            continue
        age = max((now - entry.modified).total_seconds(), 0) if entry else float("inf")
        if age >= max(seconds, _CLOCK_SECONDS):
            silent.append(writer)
        elif age >= seconds:
            watched[writer] = entry
    deadline = time.monotonic() + SILENCE_SECONDS
    with progress_bar("Waiting for signs of other writers", None, "looks") as bar:
        while watched and time.monotonic() < deadline:
            time.sleep(BEAT_SECONDS / 8)
            watched = {writer: entry for writer, entry in watched.items() if (writer / _NAME).entry() == entry}
            bar.update()
    return [*silent, *watched]
