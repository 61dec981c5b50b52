import numpy as np

from m3lake.core.arrays import Columns
from m3lake.operations.high_bid import HighBid
from m3lake.storage.reader import Reader


def compute(task: HighBid) -> Columns:
    reader = Reader(task.segments, task.symbols, task.positions, ["bid"], by_file=True)
    highs = reader.runs.between(task.start, task.end).maxima("bid", len(task.symbols))
    with_a_bid = np.flatnonzero(highs > -np.inf)
    return {"symbol": with_a_bid, "high_bid": highs[with_a_bid]}
