"""A titled set of tables and notes, which shows as terminal text or as HTML. All of its content is plain text."""

import shutil
import sys
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from html import escape

# Of text that goes to a file or a pipe, unless a table needs more.
_USUAL_WIDTH = 96
# Longer lines of prose are hard to read, and in shorter ones a label leaves no room for its text.
_NARROWEST, _WIDEST = 40, 120
_INDENT = "  "
_GAP = "  "
# The least width of a column of figures, and the gap between columns. A table takes the first of these that fits.
_SPACINGS = ((6, _GAP), (0, _GAP), (0, " "))

# Scoped, and without a colour of its own for text, so that it suits a notebook's light or dark theme.
_STYLE = """
.m3lake { font: 14px/1.45 system-ui, sans-serif; }
.m3lake h1 { font-size: 1.7em; margin: 0 0 .6em; }
.m3lake h2 { font-size: 1.1em; margin: 1.8em 0 .5em; }
.m3lake h4 { font-size: 1.15em; margin: .3em 0 .5em; }
.m3lake h5 { font-size: 1em; margin: 1.1em 0 .3em; }
.m3lake dl { display: grid; grid-template-columns: max-content 1fr; gap: .15em 1.2em; margin: 0; }
.m3lake h2 ~ dl, .m3lake h5 ~ dl { margin: .5em 0; max-width: 62em; }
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
.m3lake tbody th { padding-top: .7em; white-space: normal; }
.m3lake tbody tr.heading { background: none; }
.m3lake .remark { text-align: left; opacity: .75; white-space: normal; min-width: 16em; }
.m3lake pre { margin: .5em 0; padding: .6em .8em; background: #8881; overflow-x: auto; }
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
    # By the number of a row: a line that goes above it, and opens a group of rows.
    headings: Mapping[int, str] = field(default_factory=dict)
    # For each row, words that say what it is. They go beside it where there is room, and otherwise under it.
    remarks: Sequence[str] = ()


@dataclass(frozen=True)
class Section:
    """It shows its lead, code, table, facts, notes and figures, in that order."""

    title: str
    table: Table | None = None
    notes: Sequence[str] = ()
    lead: str = ""
    code: str = ""
    facts: Mapping[str, str] = field(default_factory=dict)
    # The names of the figures that belong here, if the page has them.
    figures: Sequence[str] = ()


@dataclass(frozen=True)
class Document:
    title: str
    facts: dict[str, str]
    sections: Sequence[Section]
    small_print: str = ""


def as_text(document: Document, width: int | None = None) -> str:
    """By default as wide as the terminal. With no terminal, it is wide enough to leave every table whole."""
    width = width or _terminal_width() or _whole_width(document)
    lines = ["═" * width, _INDENT + document.title, "═" * width, *_fact_lines(document.facts, width)]
    for section in document.sections:
        lines += ["", f"── {section.title} ".ljust(width, "─"), *_wrapped(section.lead, width)]
        if section.code:
            lines += ["", *textwrap.indent(section.code, _INDENT * 2).splitlines(), ""]
        if section.table:
            lines += [line and _INDENT + line for line in table_lines(section.table, width - len(_INDENT))]
        lines += _fact_lines(section.facts, width)
        for note in section.notes:
            lines += _wrapped(note, width, rest=_INDENT * (2 if len(section.notes) > 1 else 1))
    return "\n".join([*lines, "", "═" * width, *_wrapped(document.small_print, width)])


def _terminal_width() -> int | None:
    if not (sys.stdout and sys.stdout.isatty()):
        return None
    return min(max(shutil.get_terminal_size().columns, _NARROWEST), _WIDEST)


def _whole_width(document: Document) -> int:
    tables = [section.table for section in document.sections if section.table]
    grids = (_grid(table, range(len(table.headers)), *_SPACINGS[0]) for table in tables)
    return max([_USUAL_WIDTH, *(len(_INDENT + line) for grid in grids for line in grid)])


def _wrapped(text: str, width: int, first: str = _INDENT, rest: str = _INDENT) -> list[str]:
    return textwrap.wrap(
        text, width, initial_indent=first, subsequent_indent=rest, break_long_words=False, break_on_hyphens=False
    )


def _fact_lines(facts: Mapping[str, str], width: int) -> list[str]:
    label_width = max(map(len, facts), default=0)
    leads = {label: _INDENT + label.ljust(label_width) + _GAP for label in facts}
    return [line for label, lead in leads.items() for line in _wrapped(facts[label], width, lead, " " * len(lead))]


def table_lines(table: Table, width: int = sys.maxsize) -> list[str]:
    """Columns that do not fit go on in a further block, which repeats the first."""
    blocks = [[0]]
    for column in range(1, len(table.headers)):
        if len(blocks[-1]) > 1 and len(_grid(table, [*blocks[-1], column], *_SPACINGS[-1])[0]) > width:
            blocks.append([0])
        blocks[-1].append(column)
    lines = _block_lines(table, blocks[0], table.remarks, width)
    for columns in blocks[1:]:
        lines += ["", *_block_lines(table, columns, (), width)]
    return lines


def _block_lines(table: Table, columns: Sequence[int], remarks: Sequence[str], width: int) -> list[str]:
    grids = [_grid(table, columns, *spacing) for spacing in _SPACINGS]
    header, *rows = next((grid for grid in grids if len(grid[0]) <= width), grids[-1])
    beside = all(len(header + _GAP + remark) <= width for remark in remarks)
    under = _INDENT * (2 if table.headings else 1)
    lines = [header]
    for number, row in enumerate(rows):
        lines += _wrapped(table.headings.get(number, ""), width, "", _INDENT * 2)
        remark = remarks[number] if number < len(remarks) else ""
        lines += [row + _GAP + remark] if beside else [row, *_wrapped(remark, width, under, under)]
    return [line.rstrip() for line in lines]


def _grid(table: Table, columns: Sequence[int], least_width: int, gap: str) -> list[str]:
    """The headers, the rows and the total, as lines of one length."""
    indent = _INDENT if table.headings else ""
    body = [[indent + first, *others] for first, *others in table.rows]
    rows = [table.headers, *body, *([table.total] if table.total else [])]
    widths = {column: max(len(row[column]) for row in rows) for column in columns}
    return [
        gap.join(
            row[column].ljust(width) if column < table.text_columns else row[column].rjust(max(width, least_width))
            for column, width in widths.items()
        )
        for row in rows
    ]


def as_html(document: Document, figures: Mapping[str, str] | None = None, *, level: int = 4) -> str:
    """A fragment. `figures` are markup, by name. Those that no section names go above the sections.

    A section with nothing to show is left out. `level` is that of the title. The default puts it below the
    headings of a notebook.
    """
    unplaced, sections = dict(figures or {}), []
    for section in document.sections:
        parts = [
            _element("p", section.lead),
            _element("pre", section.code),
            _table_html(section.table) if section.table else "",
            _facts_html(section.facts),
            *(_element("p", note) for note in section.notes),
            *(unplaced.pop(name, "") for name in section.figures),
        ]
        if any(parts):
            sections += [_element(f"h{level + 1}", section.title), *parts]
    opening = [f"<style>{_STYLE}</style>", _element(f"h{level}", document.title), _facts_html(document.facts)]
    opening.append(_element("p", document.small_print, "small-print"))
    return "\n".join(filter(None, ['<div class="m3lake">', *opening, *unplaced.values(), *sections, "</div>"]))


def _element(tag: str, text: str, kind: str = "") -> str:
    """Nothing, if there is no text."""
    return text and _cell(tag, text, kind)


def _cell(tag: str, text: str, kind: str = "") -> str:
    attribute = kind and f' class="{kind}"'
    return f"<{tag}{attribute}>{escape(text)}</{tag}>"


def _facts_html(facts: Mapping[str, str]) -> str:
    entries = "".join(_cell("dt", label) + _cell("dd", fact) for label, fact in facts.items())
    return entries and f"<dl>{entries}</dl>"


def _table_html(table: Table) -> str:
    def row(cells: Sequence[str], tag: str, remark: str = "") -> str:
        inner = [_cell(tag, cell, "text" if number < table.text_columns else "") for number, cell in enumerate(cells)]
        if table.remarks:
            inner.insert(table.text_columns, _cell(tag, remark, "remark"))
        return f"<tr>{''.join(inner)}</tr>"

    body, span = [], len(table.headers) + bool(table.remarks)
    for number, cells in enumerate(table.rows):
        if heading := table.headings.get(number):
            body.append(f'<tr class="heading"><th class="text" colspan="{span}">{escape(heading)}</th></tr>')
        body.append(row(cells, "td", table.remarks[number] if table.remarks else ""))
    foot = f"<tfoot>{row(table.total, 'td')}</tfoot>" if table.total else ""
    head, rows = row(table.headers, "th"), "\n".join(body)
    return f'<div class="scrolls"><table><thead>{head}</thead><tbody>{rows}</tbody>{foot}</table></div>'
