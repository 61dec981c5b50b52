"""Ticks as they arrive: the log, the rows in memory, and their flush to Parquet."""
