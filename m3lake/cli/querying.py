"""`m3lake info` and `m3lake sql`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

import m3lake
from m3lake.cli.options import FOLDER_OR_URL

if TYPE_CHECKING:
    import polars as pl

_MOST_ROWS_IN_A_TABLE = 60


@click.command("info")
@click.argument("folder", type=FOLDER_OR_URL)
def info_command(folder: Path) -> None:
    """Show a lake's tables and volumes."""
    click.echo(m3lake.open(folder).info())


@click.command("sql", short_help="Run DuckDB SQL on a lake.")
@click.argument("folder", type=FOLDER_OR_URL)
@click.argument("query")
@click.option("--param", "params", multiple=True, help="The text for a ? in the query. Repeat it for each.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "csv", "jsonl"]),
    default="table",
    help=f"A table shows at most {_MOST_ROWS_IN_A_TABLE} rows; the others hold all.",
)
def sql_command(folder: Path, query: str, params: tuple[str, ...], output_format: str) -> None:
    """Run QUERY on the lake in FOLDER. Give - to read the query from standard input.

    \b
    m3lake sql m3lake-demo "SELECT exchange, count(*) FROM trades WHERE symbol = ? GROUP BY 1" --param AAA
    """
    result = m3lake.open(folder).sql(sys.stdin.read() if query == "-" else query, list(params) or None)
    if result.width:
        _print(result, output_format)


def _print(result: "pl.DataFrame", output_format: str) -> None:
    import polars as pl

    if output_format == "table":
        with pl.Config(
            tbl_rows=_MOST_ROWS_IN_A_TABLE, tbl_cols=-1, tbl_width_chars=-1, fmt_str_lengths=200, fmt_float="full"
        ):
            click.echo(result)
        return
    try:
        # In slices, so that the text of a large result is never held whole.
        for number, rows in enumerate(result.iter_slices() if result.height else [result]):
            text = rows.write_csv(include_header=not number) if output_format == "csv" else rows.write_ndjson()
            click.echo(text, nl=False, color=True)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise m3lake.LakeError(
            f"The result cannot be written as {output_format}: {error}. Cast that column to VARCHAR."
        ) from error
