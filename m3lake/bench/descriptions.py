"""Says in words what a benchmark asks for. The words come from the workload's own fields, so they cannot go stale."""

from m3lake.bench.suites import Benchmark, Workload
from m3lake.core.quantities import counted

_OVERLAPS = {None: "", "none": ", sharing no symbol", "heavy": ", overlapping heavily"}


def description(benchmark: Benchmark, first_year: int, last_year: int) -> str:
    """It reads on from the title of the operation, as in "High bid: 1% of symbols over 2011"."""
    workload = benchmark.workload
    request = _request(workload, str(last_year) if first_year == last_year else f"{first_year} to {last_year}")
    if benchmark.clients == 1:
        return request
    return f"{benchmark.clients} clients{_OVERLAPS[workload.overlap]}, each with {request}"


def _request(workload: Workload, years: str) -> str:
    symbols = f"{workload.symbols or f'{workload.percent}% of'} symbols"
    dates = f"on {counted(workload.dates, 'date')} of {years}"
    if workload.repeats:
        return f"{workload.repeats}'s request again, with nothing cleared"
    match workload.operation:
        case "high_bid":
            return f"{symbols} over {f'{workload.last_dates} dates' if workload.last_dates else years}"
        case "vwab":
            return f"{symbols} for {workload.minutes / 60:g} hours {dates}"
        case "stats":
            return f"{symbols} over {workload.minutes} minutes{f', every {workload.every}' if workload.every else ''}"
        case "snapshot":
            return f"{symbols} at an instant in {years}"
        case "theoretical_pnl":
            return f"{workload.orders} orders, followed for up to {workload.dates} dates"
        case "write_nbbo" | "write":
            return f"all symbols on the last date of {years}"
        case _:
            return f"{symbols} {dates}"
