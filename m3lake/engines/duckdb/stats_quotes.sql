-- Quote statistics per symbol, for intervals of $every nanoseconds counted from $start.
WITH quotes AS MATERIALIZED (
    SELECT
        symbol, bid, bid_size, ask, ask_size,
        epoch_ns(time) - (epoch_ns(time) - epoch_ns($start::TIMESTAMPTZ_NS)) % $every AS time
    FROM read_parquet($files, hive_partitioning = false) AS stored
    WHERE ($symbols IS NULL OR symbol IN $symbols)
      AND ($symbols IS NOT NULL OR symbol BETWEEN $first_symbol AND $last_symbol)
      AND stored.time >= $start::TIMESTAMPTZ_NS AND stored.time < $end::TIMESTAMPTZ_NS
),
lows AS (
    SELECT symbol, time, min(bid) AS bid_low, min(ask) AS ask_low FROM quotes GROUP BY symbol, time
)
SELECT
    symbol, time, count(*) AS quotes,
    min(bid) AS bid_min, max(bid) AS bid_max, avg(bid) AS bid_mean,
    -- Measured from the low: at a price of 700,000, cents would lose half their digits.
    stddev_pop(bid - bid_low) AS bid_std,
    sum(bid_size) / nullif(count(bid), 0) AS bid_size_mean,
    min(ask) AS ask_min, max(ask) AS ask_max, avg(ask) AS ask_mean,
    stddev_pop(ask - ask_low) AS ask_std,
    sum(ask_size) / nullif(count(ask), 0) AS ask_size_mean,
    -- What it takes to combine the parts of an interval that were read on different hosts.
    count(bid) AS bid_count, avg(bid - bid_low) AS bid_excess, count(ask) AS ask_count, avg(ask - ask_low) AS ask_excess
FROM quotes JOIN lows USING (symbol, time)
GROUP BY symbol, time
ORDER BY symbol, time
