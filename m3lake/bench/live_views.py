"""Times the page in a real browser, on a scratch lake, with the feed and the server in this process."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.resources import files
from typing import TYPE_CHECKING, Any

import numpy as np

from m3lake import views
from m3lake.bench.browser import headless_chromium
from m3lake.core.durations import DAY, HOUR
from m3lake.core.errors import LakeError
from m3lake.core.progress import progress_bar
from m3lake.lake import Lake
from m3lake.live.feed import SimulatedFeed
from m3lake.synthetic.messages import Messages

if TYPE_CHECKING:
    from playwright.sync_api import Page

_TOP_ROWS = 40
_SYMBOLS = 100
_MESSAGES_PER_APPEND = 500_000
# Long enough for every kernel to compile on a slow machine.
_PATIENCE_MS = 300_000


@dataclass
class ViewTimes:
    samples: dict[str, list[float]] = field(default_factory=dict)
    facts: dict[str, Any] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def add(self, measure: str, samples: list[dict[str, float]], since: str, until: str, size: int) -> None:
        self.samples[measure] = [sample[until] - sample[since] for sample in samples]
        if wrong := sum(sample["size"] != size for sample in samples):
            self.problems.append(f"{measure}: {wrong} of {len(samples)} replies did not hold {size:,} rows.")


def measure_views(lake: Lake, spec: dict[str, Any], runs: int, seed: int) -> ViewTimes:
    """`lake` is empty, and is written to."""
    times, points = ViewTimes(), spec["chart_points"]
    requests, charts, seconds = (spec["run"][name] * runs for name in ("requests", "charts", "seconds_watched"))
    with progress_bar("Timing the page", 6, "steps") as bar:
        _store_executions(lake, points, seed)
        (date,) = lake.dates("executions")
        bar.update()
        with _opened_page(lake, spec["window"], times) as page:

            def pressed(label: str, event: str, count: int) -> list[dict[str, float]]:
                # The first is not kept, as it may wait for the compiler.
                samples = [_probe(page, "press", label, event) for _ in range(count + 1)][1:]
                bar.update()
                return samples

            page.click("button:text-is('Pause')")
            times.add("chart_idle", pressed("Draw", "picture", charts), "asked", "painted", points)
            with lake.live() as live:
                with SimulatedFeed(live, spec["rate"], symbols=_SYMBOLS, seed=seed) as feed:
                    began = time.monotonic()
                    _wait_until(lambda: live.rows > spec["rate"])
                    busy = pressed("Refresh", "rows", requests)
                    times.add("top_busy", busy, "asked", "painted", _TOP_ROWS)
                    times.add("reply_age", busy, "newest", "received", _TOP_ROWS)
                    page.click("button:text-is('Resume')")
                    times.add("refresh_age", _probe(page, "watch", seconds), "newest", "painted", _TOP_ROWS)
                    bar.update()
                    page.fill("[name=end]", date.isoformat())
                    page.press("[name=end]", "Enter")
                    page.wait_for_selector(".m3-chart[aria-busy=false]")
                    times.add("chart_busy", pressed("Draw", "picture", charts), "asked", "painted", points)
                    page.click("button:text-is('Pause')")
                    times.facts |= {"feed_per_s": feed.sent / (time.monotonic() - began), "messages": feed.sent}
                live.flush()
                times.add("top_idle", pressed("Refresh", "rows", requests), "asked", "painted", _TOP_ROWS)
    times.facts["refreshes_per_s"] = len(times.samples["refresh_age"]) / seconds
    stored = lake.sql("SELECT (SELECT count(*) FROM orders) + (SELECT count(*) FROM executions)").item() - points
    if stored != feed.sent:
        times.problems.append(f"The feed sent {feed.sent:,} messages, but the lake holds {stored:,}.")
    return times


def _store_executions(lake: Lake, count: int, seed: int) -> None:
    """Over the trading hours of a date before the feed's. The lake's zone is UTC."""
    opening = (time.time_ns() // DAY - 1) * DAY + 9 * HOUR
    instants = opening + np.arange(count) * (7 * HOUR // count)
    messages = Messages("executions", _SYMBOLS, seed)
    for start in range(0, count, _MESSAGES_PER_APPEND):
        lake.append("executions", messages.take(instants[start : start + _MESSAGES_PER_APPEND])["executions"])


@contextmanager
def _opened_page(lake: Lake, window: Any, times: ViewTimes) -> Iterator["Page"]:
    with views.serve(lake) as served, headless_chromium() as browser:
        times.facts["chromium"] = browser.version
        page = browser.new_page(viewport=window)
        page.set_default_timeout(_PATIENCE_MS)
        page.on("pageerror", lambda error: times.problems.append(f"The page failed: {error.message}"))
        page.goto(served.url)
        page.wait_for_selector(".m3-chart[aria-busy=false]")
        page.wait_for_selector(".m3-symbol")
        page.evaluate((files(__package__) / "live_probe.js").read_text(encoding="utf-8"))
        # Orders have a limit price or none, but every execution has a quantity.
        page.select_option("[name=y]", "order_qty")
        page.wait_for_selector(".m3-chart[aria-busy=false]")
        yield page


def _probe(page: "Page", method: str, *arguments: object) -> Any:
    """Playwright would wait for ever on a page that shows an error in place of a reply."""
    patience = "new Promise((resolve) => setTimeout(resolve, ms, null))"
    outcome = page.evaluate(
        f"([method, given, ms]) => Promise.race([probe[method](...given), {patience}])",
        [method, arguments, _PATIENCE_MS],
    )
    if outcome is None:
        raise LakeError(f"The page stopped answering. {' '.join(page.locator('.m3-notice').all_inner_texts())}")
    return outcome


def _wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + _PATIENCE_MS / 1e3
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
