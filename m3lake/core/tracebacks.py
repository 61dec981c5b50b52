"""Keeps the package's own frames out of the traceback of a user's mistake. `python -X dev` shows them."""

import sys
from collections.abc import Callable
from functools import wraps
from types import FunctionType
from typing import Any, TypeVar, cast

from m3lake.core.errors import LakeError

Function = TypeVar("Function", bound=Callable[..., Any])
Class = TypeVar("Class", bound=type)


def with_short_traceback(function: Function) -> Function:
    @wraps(function)
    def call(*arguments: Any, **keywords: Any) -> Any:
        # IPython and pytest leave out a frame that has this.
        __tracebackhide__ = True
        try:
            return function(*arguments, **keywords)
        except LakeError as error:
            if not sys.flags.dev_mode:
                _keep_only_messages(error)
            raise

    return cast(Function, call)


def with_short_tracebacks(public: Class) -> Class:
    """For each public method."""
    for name, member in list(vars(public).items()):
        if isinstance(member, FunctionType) and not name.startswith("_"):
            setattr(public, name, with_short_traceback(member))
    return public


def _keep_only_messages(error: BaseException) -> None:
    error.__traceback__, error.__suppress_context__ = None, True
    if error.__cause__:
        _keep_only_messages(error.__cause__)
