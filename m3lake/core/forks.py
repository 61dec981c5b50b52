"""Tells a forked process that cannot work from one that can, so that it gets an error and does not hang.

A fork copies a library's record of its threads, but not the threads. Polars would hand them work and wait for
ever. DuckDB and pyarrow start new ones, so they spoil no fork.
"""

import os
import re
import sys
import threading
import time
import traceback
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from m3lake.core.errors import LakeError

_POLARS_HAD_STARTED = "Polars or object storage had started its threads"
_CALL_WAS_RUNNING = "another thread was in a call to m3lake"
# The kernel's PF_FORKNOEXEC flag.
_FORKED_WITHOUT_EXEC = 0x40
_MOST_MILLISECONDS_FOR_A_NAME = 500

# Why this process cannot work, and why the child of the fork that is under way will not. Empty for no reason.
_own_problem = _childs_problem = ""


class _Thread(NamedTuple):
    name: str
    flags: int
    # Its start in clock ticks, and then its id, which orders the threads that start within one tick.
    birth: tuple[int, int]


def check_fork() -> None:
    """Comes before any work that may use Polars or take one of the package's locks."""
    if _own_problem:
        raise fork_error(_own_problem)


def fork_error(problem: str) -> LakeError:
    return LakeError(
        f"This process was forked from one in which {problem}, so this call could wait for ever. Start processes "
        "with spawn, as in multiprocessing.get_context('spawn').Pool(), and pass them the lake."
    )


def watch_forks() -> None:
    """Called once, when the package is imported."""
    global _own_problem
    os.register_at_fork(before=_before_fork, after_in_child=_after_fork)
    # A child that is the first to import the package was forked unwatched, but its parent's threads still tell.
    own = _thread(Path("/proc/self")) if "polars" in sys.modules else None
    if own and own.flags & _FORKED_WITHOUT_EXEC:
        older = [thread for thread in _threads(os.getppid()) if thread.birth < own.birth]
        _own_problem = _POLARS_HAD_STARTED if any(map(_serves_polars, older)) else ""


def _before_fork() -> None:
    global _childs_problem
    _childs_problem = _own_problem or _problem_for_a_child()


def _after_fork() -> None:
    global _own_problem
    _own_problem = _childs_problem


def _problem_for_a_child() -> str:
    if "polars" in sys.modules:
        _let_new_threads_run()
        if any(map(_serves_polars, _threads(os.getpid()))):
            return _POLARS_HAD_STARTED
    # A lock that such a thread holds would stay locked in the child.
    others = [frame for ident, frame in sys._current_frames().items() if ident != threading.get_ident()]
    modules = {str(frame.f_globals.get("__name__")) for top in others for frame, _ in traceback.walk_stack(top)}
    return _CALL_WAS_RUNNING if any(module.startswith("m3lake.") for module in modules) else ""


def _serves_polars(thread: _Thread) -> bool:
    """Polars has three pools, and no way to ask whether they have started without starting them.

    The threads that reach object storage have the same name as one of those pools, and do not survive a fork either.
    """
    # Linux keeps 15 characters of a name.
    first_worker = f"{os.environ.get('POLARS_THREAD_NAME', 'polars')}-0"[:15]
    return thread.name == first_worker or bool(re.match(r"polars-\d|async-executor|tokio-r", thread.name))


def _let_new_threads_run() -> None:
    """A thread names itself when it first runs, which on a busy machine can be well after it was started."""
    for _ in range(_MOST_MILLISECONDS_FOR_A_NAME):
        # The first number is how long the thread has run. A kernel that does not count it shows 0 for all.
        unrun = [_text(folder / "schedstat").startswith("0 ") for folder in _thread_folders(os.getpid())]
        if all(unrun) or not any(unrun):
            return
        time.sleep(0.001)


def _threads(process: int) -> list[_Thread]:
    return [thread for folder in _thread_folders(process) if (thread := _thread(folder))]


def _thread_folders(process: int) -> list[Path]:
    with suppress(OSError):
        return list(Path(f"/proc/{process}/task").iterdir())
    return []


def _thread(folder: Path) -> _Thread | None:
    """None for a thread that has ended. `man proc_pid_stat` lists the fields."""
    if not (stat := re.fullmatch(r"(\d+) \((.*)\) (.*)", _text(folder / "stat"), re.DOTALL)):
        return None
    fields = stat[3].split()
    return _Thread(stat[2], int(fields[6]), (int(fields[19]), int(stat[1])))


def _text(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace")
    return ""
