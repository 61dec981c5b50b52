"""The table that ends a timed run: medians, and how the Numba engine compares with each contender."""

from statistics import geometric_mean

from m3lake.bench.adhoc.report import ratio_sections
from m3lake.bench.adhoc.running import QUERIES
from m3lake.bench.adhoc.ways import OURS
from m3lake.core.documents import table_lines
from tests.benchmarks.join_work import CONTENDERS, WORK
from tests.benchmarks.workloads import ENGINES, READ_OPERATIONS

_ADHOC_RIVALS = ("clickhouse", "questdb")
_RIVALS = (*_ADHOC_RIVALS, "arcticdb", "duckdb_tables")
_LIMIT = "flat_arrays"
_SMALL = ("SELECT 1", "five minutes, quiet", "five minutes, busy")
_OPERATIONS = (*READ_OPERATIONS, "nbbo", "write_nbbo", "append", "generate")


def comparison_lines(medians):
    """`medians` maps (operation, contender) to milliseconds, or to None where the case failed."""
    tables = (_operation_lines, _join_lines, _adhoc_lines, _adhoc_rival_lines, _small_lines)
    return [line for table in tables for line in table(medians)]


def _operation_lines(medians):
    operations = [name for name in _OPERATIONS if any(name == operation for operation, _ in medians)]
    if not operations:
        return []
    rows = [["", *operations, "geo. mean"]]
    for contender in (*ENGINES, *_RIVALS, _LIMIT):
        cells = [_milliseconds(medians, (operation, contender)) for operation in operations]
        if any(cells):
            rows.append([contender, *cells, ""])
    fractions = [
        ("best of duckdb, polars / numba", ("duckdb", "polars"), ("numba",)),
        *((f"{rival} / numba", (rival,), ("numba",)) for rival in _RIVALS),
        (f"numba / {_LIMIT} (the limit)", ("numba",), (_LIMIT,)),
    ]
    for title, above, below in fractions:
        ratios = [_ratio(medians, operation, above, below) for operation in operations]
        if known := [ratio for ratio in ratios if ratio]:
            cells = [f"{ratio:.1f}x" if ratio else "" for ratio in ratios]
            rows.append([title, *cells, f"{geometric_mean(known):.1f}x of {len(known)}"])
    return _aligned(rows)


def _join_lines(medians):
    works = [name for name in WORK if any(name == work for work, _ in medians)]
    ran = [name for name in CONTENDERS if any((work, name) in medians for work in works)]
    rows = [["", *works], *([name, *(_milliseconds(medians, (work, name)) for work in works)] for name in ran)]
    fractions = {f"{name} / numba": [name] for name in ran if name in _RIVALS}
    if others := [name for name in ran if name != "numba"]:
        fractions[f"best of {', '.join(others)} / numba"] = others
    for title, above in fractions.items():
        ratios = [_ratio(medians, work, above, ("numba",)) for work in works]
        rows.append([title, *(f"{ratio:.1f}x" if ratio else "" for ratio in ratios)])
    return _aligned(rows) if works else []


def _adhoc_lines(medians):
    queries = [query for query in QUERIES if any(name == query.name for name, _ in medians)]
    return [line for section in ratio_sections(queries, medians) for line in table_lines(section.table) if queries]


def _adhoc_rival_lines(medians):
    """Each rival's time over ours, so higher is better."""
    queries = [query for query in QUERIES if any((query.name, rival) in medians for rival in _ADHOC_RIVALS)]
    ran = [rival for rival in _ADHOC_RIVALS if any((query.name, rival) in medians for query in queries)]
    pairs = [(rival, way) for rival in ran for way in OURS]
    rows = [["beside the peers", *OURS, *ran, *(f"{rival} / {way}" for rival, way in pairs)]]
    ratios = {query.name: [_ratio(medians, query.name, [rival], [way]) for rival, way in pairs] for query in queries}
    for name, own in ratios.items():
        rows.append([name, *(_milliseconds(medians, (name, way)) for way in (*OURS, *ran)), *map(_times, own)])
    for group, is_whole in (("up to 50 symbols", False), ("all symbols", True)):
        members = [ratios[query.name] for query in queries if (query.symbols == "all") == is_whole]
        for title, summarise in (("geometric mean", geometric_mean), ("worst", min)) if members else ():
            # Blank unless every query has a ratio, so that a failure cannot improve a figure.
            cells = [_times(summarise(column)) if all(column) else "-" for column in zip(*members, strict=True)]
            rows.append([f"{group}: {title} of {len(members)}", *[""] * (len(OURS) + len(ran)), *cells])
    return _aligned(rows) if queries else []


def _times(ratio):
    return f"{ratio:.2f}x" if ratio else "-"


def _small_lines(medians):
    rows = [["", "read", "sql", "sql / read"]]
    for case in _SMALL:
        cells = [_milliseconds(medians, (case, way)) for way in ("read", "sql")]
        ratio = _ratio(medians, case, ("sql",), ("read",))
        if any(cells):
            rows.append([case, *cells, f"{ratio:.1f}x" if ratio else ""])
    return _aligned(rows) if rows[1:] else []


def _aligned(rows):
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip() for row in rows]


def _milliseconds(medians, case):
    if case not in medians:
        return ""
    return "FAILED" if medians[case] is None else f"{medians[case]:,.{2 if medians[case] < 100 else 0}f}"


def _ratio(medians, operation, above, below):
    """The fastest of `above` over the fastest of `below`. None unless all ran: the one missing may be the fastest."""
    sides = [[medians.get((operation, contender)) for contender in side] for side in (above, below)]
    return min(sides[0]) / min(sides[1]) if all(map(all, sides)) else None
