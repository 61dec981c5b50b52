"""A titled set of tables and notes, which shows as terminal text or as HTML. All of its content is plain text."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape

_LEAST_WIDTH = 96
_INDENT = "  "
_GAP = "  "

# Scoped, and without a colour of its own for text, so that it suits a notebook's light or dark theme.
_STYLE = """
.m3lake { font: 14px/1.45 system-ui, sans-serif; }
.m3lake h1 { font-size: 1.7em; margin: 0 0 .6em; }
.m3lake h2 { font-size: 1.1em; margin: 1.8em 0 .5em; }
.m3lake h4 { font-size: 1.15em; margin: .3em 0 .5em; }
.m3lake h5 { font-size: 1em; margin: 1.1em 0 .3em; }
.m3lake dl { display: grid; grid-template-columns: max-content 1fr; gap: .15em 1.2em; margin: 0; }
.m3lake dt { opacity: .65; float: none; width: auto; }
.m3lake dd { margin: 0; float: none; width: auto; overflow-wrap: anywhere; }
.m3lake p { margin: .5em 0; max-width: 62em; overflow-wrap: anywhere; }
.m3lake .scrolls { overflow-x: auto; }
.m3lake table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; }
.m3lake table { margin: 0; min-width: min(100%, 46em); }
.m3lake th, .m3lake td { padding: .22em .8em; text-align: right; }
.m3lake .text { text-align: left; }
.m3lake thead th { border-bottom: 1px solid #888; }
.m3lake tbody tr:nth-child(even) { background: #8881; }
.m3lake tfoot td { border-top: 1px solid #888; font-weight: 600; }
.m3lake .small-print { opacity: .7; margin-top: 1.2em; }
"""


@dataclass(frozen=True)
class Table:
    headers: Sequence[str]
    rows: Sequence[Sequence[str]]
    total: Sequence[str] | None = None
    # So many columns at the left hold names. The rest hold figures, and are aligned right.
    text_columns: int = 1


@dataclass(frozen=True)
class Section:
    title: str
    table: Table | None = None
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Document:
    title: str
    facts: dict[str, str]
    sections: Sequence[Section]
    small_print: str = ""


def as_text(document: Document) -> str:
    tables = [table_lines(section.table) if section.table else [] for section in document.sections]
    width = max([_LEAST_WIDTH, *(len(_INDENT + line) for lines in tables for line in lines)])

    def wrapped(text: str, first: str, rest: str) -> list[str]:
        return textwrap.wrap(
            text, width, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
        )

    lines = ["═" * width, _INDENT + document.title, "═" * width]
    label_width = max(map(len, document.facts), default=0)
    for label, fact in document.facts.items():
        lead = _INDENT + label.ljust(label_width) + _GAP
        lines += wrapped(fact, lead, " " * len(lead))
    for section, table in zip(document.sections, tables, strict=True):
        lines += ["", f"── {section.title} ".ljust(width, "─"), *(_INDENT + line for line in table)]
        for note in section.notes:
            lines += wrapped(note, _INDENT, _INDENT * (2 if len(section.notes) > 1 else 1))
    return "\n".join([*lines, "", "═" * width, *wrapped(document.small_print, _INDENT, _INDENT)])


def table_lines(table: Table) -> list[str]:
    rows = [table.headers, *table.rows, *([table.total] if table.total else [])]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        return _GAP.join(
            cell.ljust(width) if number < table.text_columns else cell.rjust(max(width, 6))
            for number, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ).rstrip()

    return [line(row) for row in rows]


def as_html(document: Document, figures: Sequence[str] = (), *, level: int = 4) -> str:
    """A fragment. `figures` are markup: the first goes above the tables, and the rest below.

    `level` is that of the title. The default puts it below the headings of a notebook.
    """
    facts = "".join(f"<dt>{escape(label)}</dt><dd>{escape(fact)}</dd>" for label, fact in document.facts.items())
    parts = [f"<style>{_STYLE}</style>", _heading(document.title, level), f"<dl>{facts}</dl>"]
    if document.small_print:
        parts.append(f'<p class="small-print">{escape(document.small_print)}</p>')
    parts += figures[:1]
    for section in document.sections:
        parts += [_heading(section.title, level + 1), _table_html(section.table) if section.table else ""]
        parts += [f"<p>{escape(note)}</p>" for note in section.notes]
    return "\n".join(['<div class="m3lake">', *parts, *figures[1:], "</div>"])


def _heading(title: str, level: int) -> str:
    return f"<h{level}>{escape(title)}</h{level}>"


def _table_html(table: Table) -> str:
    def row(cells: Sequence[str], tag: str) -> str:
        classes = [' class="text"' if number < table.text_columns else "" for number in range(len(cells))]
        inner = "".join(f"<{tag}{kind}>{escape(cell)}</{tag}>" for kind, cell in zip(classes, cells, strict=True))
        return f"<tr>{inner}</tr>"

    body = "\n".join(row(cells, "td") for cells in table.rows)
    foot = f"<tfoot>{row(table.total, 'td')}</tfoot>" if table.total else ""
    head = row(table.headers, "th")
    return f'<div class="scrolls"><table><thead>{head}</thead><tbody>{body}</tbody>{foot}</table></div>'
