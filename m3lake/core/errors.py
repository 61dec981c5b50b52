"""The error and the warnings that users meet."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice


class LakeError(Exception):
    """Something the caller can put right. The message gives the value, what was expected and the remedy."""


class UnreachableError(LakeError, OSError):
    """A store does not answer, or refuses these keys. That says nothing of its files, and to ask again is no use."""


class UnknownNameWarning(UserWarning):
    """A query named a symbol or an exchange, or a view a table, that the lake has never held."""


class OutsideDatesWarning(UnknownNameWarning):
    """A query asked only for times before the lake's first date, or after its last."""


def listing(names: Iterable[object], most: int = 20) -> str:
    """Names for a message, quoted, and cut short where there are many."""
    shown = [repr(name) for name in islice(names, most + 1)]
    if len(shown) > most:
        shown[most] = "..."
    return ", ".join(shown) or "none"


def check_choice(argument: str, value: object, choices: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise LakeError(f"{argument}={value!r} is not known. Use one of {listing(choices, 60)}.")


@contextmanager
def explaining_os_errors(doing: str) -> Iterator[None]:
    try:
        yield
    except UnreachableError:
        raise
    except OSError as error:
        raise LakeError(f"Could not {doing}: {error}") from error


@contextmanager
def passing_over_damage() -> Iterator[None]:
    """For a file that the work can do without."""
    try:
        yield
    except UnreachableError:
        raise
    except LakeError:
        return
