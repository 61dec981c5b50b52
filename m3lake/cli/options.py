"""Kinds of option that several commands share."""

from collections.abc import Sequence
from pathlib import Path

import click

FOLDER = click.Path(file_okay=False, path_type=Path)


def names(_context: click.Context, _option: click.Parameter, given: Sequence[str]) -> list[str] | None:
    """The callback of an option that may be repeated, or hold a list with commas."""
    return [name.strip() for text in given for name in text.split(",") if name.strip()] if given else None


def numbers(context: click.Context, option: click.Parameter, given: Sequence[str]) -> list[int] | None:
    """Like `names`, for whole numbers."""
    listed = names(context, option, given)
    try:
        return None if listed is None else list(map(int, listed))
    except ValueError:
        raise click.BadParameter(f"{','.join(given)!r} is not a list of whole numbers.", context, option) from None


def given_options() -> list[str]:
    """The names of the running command's options that the user set."""
    context = click.get_current_context()
    options = [str(each.name) for each in context.command.params if isinstance(each, click.Option)]
    return [name for name in options if context.get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE]
