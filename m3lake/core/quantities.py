"""How figures, sizes and counts are written for people."""

import math


def figure(value: float | None) -> str:
    """Three significant digits, without an exponent."""
    if value is None:
        return "-"
    if not value:
        return "0"
    return f"{value:,.{min(max(2 - math.floor(math.log10(float(f'{value:.3g}'))), 0), 3)}f}"


def size(byte_count: float | None) -> str:
    if byte_count is None:
        return "-"
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if byte_count >= scale:
            return f"{figure(byte_count / scale)} {unit}"
    return f"{byte_count:.0f} B"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
