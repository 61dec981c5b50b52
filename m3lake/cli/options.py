"""Kinds of option that several commands share."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from m3lake.core.extras import require_extra
from m3lake.store.volumes import is_url, refuse_url

if TYPE_CHECKING:
    from distributed import Client


class LocalPath(click.Path):
    """Refuses a URL while the command line is read, before the command has made or measured anything."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        refuse_url(value)
        return super().convert(value, param, ctx)


class PathOrUrl(LocalPath):
    """A URL stays text. Its keys come from the provider's usual variables."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return value if is_url(value) else super().convert(value, param, ctx)


FOLDER = LocalPath(file_okay=False, path_type=Path)
FOLDER_OR_URL = PathOrUrl(file_okay=False, path_type=Path)


def _connected(context: click.Context, _option: click.Parameter, address: str | None) -> "Client | None":
    if address is None:
        return None
    require_extra("cluster", "distributed", "--cluster")
    from m3lake.runners.choosing import new_client

    return context.with_resource(new_client(address))


cluster_option = click.option(
    "--cluster", callback=_connected, metavar="ADDRESS", help="Run on the workers of this Dask scheduler."
)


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
