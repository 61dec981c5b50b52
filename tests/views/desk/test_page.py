"""The page in real Chromium."""

import re

import numpy as np
import polars as pl
from playwright.sync_api import expect

import m3lake
from m3lake import views
from tests.live.helpers import other_process
from tests.views.desk.helpers import TEN, card, screen_place

HOUR = 3600 * 10**9
POINTS = 2_000_000
MARKUP = '<img src=x onerror="document.title=1">  & </td>'
# Prices by row. Those of the crowd lie between 90 and 110.
OUTLIERS = {0: 0.01, 400_003: 180.25, 777_777: 41.125, 1_200_001: 299.99, 1_500_000: 115.0000000001, POINTS - 1: -20.5}
GAP = HOUR // POINTS + 1


def is_lit(tab, x, y):
    return tab.locator(".m3-plot canvas").evaluate(
        """(canvas, [x, y]) => {
            const { left, top } = canvas.getBoundingClientRect();
            return canvas.getContext("2d").getImageData(x - left, y - top, 1, 1).data[2] > 150;
        }""",
        [x, y],
    )


def test_hovering_reads_back_each_outlier_among_two_million_points(tab, empty_lake):
    rows = np.arange(POINTS)
    prices = np.random.default_rng(0).integers(9_000, 11_000, POINTS) / 100
    prices[list(OUTLIERS)] = list(OUTLIERS.values())
    trades = pl.DataFrame({"time": TEN + rows * GAP, "price": prices, "size": rows, "order_id": 2**62 + rows})
    empty_lake.append("trades", trades.with_columns(symbol=pl.format("S{}", pl.col("size") % 50)))
    with views.serve(empty_lake) as page:
        tab.goto(page.url)
        tab.wait_for_selector("text=2,000,000 points")
        for row, price in OUTLIERS.items():
            x, y = screen_place(tab, row / (POINTS - 1), (price + 20.5) / (299.99 + 20.5))
            assert is_lit(tab, x, y) and not is_lit(tab, x + 9, y)
            tab.mouse.move(x + 4, y - 4)
            expect(tab.locator(".m3-tip")).to_contain_text(str(2**62 + row))
            local_time = np.datetime64("2024-01-02 10:00") + np.timedelta64(row * GAP, "ns")
            assert card(tab) == {
                "time": f"{local_time}-05:00".replace("T", " "),
                "symbol": f"S{row % 50}",
                "price": str(price),
                "size": str(row),
                "exchange": "UNKNOWN",
                "seq": str(row),
                "condition": "",
                "sets_price": "true",
                "order_id": str(2**62 + row),
            }

        # Two drags around one row of the crowd part it from all others.
        row, summary = 1_000_000, tab.locator(".m3-summary")
        x, y = screen_place(tab, row / (POINTS - 1), (prices[row] + 20.5) / (299.99 + 20.5))
        for _ in range(2):
            before = summary.text_content()
            tab.mouse.move(round(x) - 8, round(y) - 8)
            tab.mouse.down()
            tab.mouse.move(round(x) + 8, round(y) + 8)
            tab.mouse.up()
            expect(summary).not_to_have_text(before)
            area = tab.locator(".m3-area").bounding_box()
            x = area["x"] + (x - round(x) + 8) / 16 * area["width"]
            y = area["y"] + (y - round(y) + 8) / 16 * area["height"]
        tab.mouse.move(x, y)
        expect(tab.locator(".m3-tip")).to_contain_text(str(2**62 + row))
        assert "on this pixel" not in tab.text_content(".m3-tip")
        tab.mouse.dblclick(x, y)
        expect(summary).to_have_text(re.compile("^2,000,000 points"))


def test_the_table_updates_pauses_and_filters_and_shows_text_as_text(tab, empty_lake):
    def order(symbol, number):
        return {"symbol": symbol, "time": TEN + number, "order_id": 2**63 - number, "note": MARKUP}

    requested = []
    tab.on("request", lambda request: requested.append(request.url))
    with empty_lake.live() as live, views.serve(empty_lake) as page:
        tab.goto(page.url)
        tab.wait_for_selector("text=The lake has no rows yet")
        live.append("orders", order("A", 1))
        lines = tab.locator(".m3-line")
        expect(lines.first).to_contain_text("9223372036854775807")
        assert [tab.text_content(f".m3-{line}").rstrip() for line in ("head", "line")] == [
            "time                symbol  exchange  seq             order_id  note",
            f"10:00:00.000000001  A       UNKNOWN     0  9223372036854775807  {MARKUP}",
        ]
        tab.wait_for_selector("text=1 point")
        tab.locator(".m3-area").hover()
        tab.wait_for_selector(".m3-tip dd")
        assert card(tab)["note"] == MARKUP and tab.locator("img").count() == 0

        tab.click("button:text-is('Pause')")
        live.append("orders", order("B", 2))
        tab.wait_for_timeout(300)
        assert "9223372036854775807" in lines.first.text_content()
        tab.click("button:text-is('Refresh')")
        expect(lines.first).to_contain_text("9223372036854775806")

        tab.click("button:text-is('Resume')")
        tab.locator("[name=symbols]").first.fill("a, NOPE")
        tab.keyboard.press("Enter")
        tab.wait_for_selector("text=The lake has never held NOPE.")
        live.append("orders", [order("A", 3), order("B", 4)])
        expect(lines.first).to_contain_text("9223372036854775805")
        assert [text.strip() for text in tab.locator(".m3-symbol").all_text_contents()] == ["A", "A"]
    expect(tab.locator(".m3-status")).to_have_text("stopped")
    assert requested == [page.url]


WRITER = """
m3lake.live.writer._FIRST_FLUSH_SECONDS = 3600
live = lake.live()
for line in sys.stdin:
    live.append("trades", [trade(int(number)) for number in line.split()]) if line.strip() else live.flush()
    print("done")
"""


def test_the_page_follows_a_writer_in_another_process_through_a_flush_and_its_kill(tab, empty_lake):
    def send(line):
        print(line, file=writer.stdin, flush=True)
        assert writer.stdout.readline()

    def expect_rows(*numbers):
        expect(tab.locator(".m3-time")).to_have_text([f"10:00:00.00000000{number}" for number in numbers])

    with other_process(empty_lake, WRITER) as writer, views.serve(empty_lake) as page:
        tab.goto(page.url)
        tab.wait_for_selector("text=The lake has no rows yet")
        send("1 2")
        expect_rows(2, 1)
        tab.wait_for_selector("text=2 points")
        send("")
        send("4 3")
        expect(tab.locator(".m3-status")).to_have_text("live")
        expect_rows(3, 4, 2, 1)
        send("5")
        writer.kill()
        expect_rows(5, 3, 4, 2, 1)
        tab.click("button:text-is('Draw')")
        tab.wait_for_selector("text=5 points")


def test_an_error_stays_until_the_selection_is_put_right(tab, tiny_lake):
    with views.serve(tiny_lake) as page:
        tab.goto(page.url)
        tab.wait_for_selector(".m3-summary:not(:empty)")
        tab.evaluate("addEventListener('m3lake:picture', () => (document.body.dataset.redrawn = true))")
        tab.fill("[name=start]", "soon")
        tab.keyboard.press("Enter")
        # The notice takes room from the plot, so the old points are drawn again.
        tab.wait_for_selector("[data-redrawn]")
        assert "From “soon” is not a date" in tab.text_content(".m3-chart .m3-notice")
        assert tab.locator(".m3-outdated").count() == 1
        tab.fill("[name=start]", "")
        tab.keyboard.press("Enter")
        expect(tab.locator(".m3-summary")).to_contain_text("60,000 points")
        assert tab.locator(".m3-outdated").count() == 0 and not tab.text_content(".m3-chart .m3-notice")


def test_a_stalled_browser_skips_to_the_newest_rows(tab, empty_lake):
    with empty_lake.live() as live, views.serve(live) as page, m3lake.SimulatedFeed(live, 2_000):
        tab.goto(page.url)
        expect(tab.locator(".m3-symbol")).to_have_count(40)
        stalled_until, newest = tab.evaluate(
            """async () => {
                const end = Date.now() + 1000;
                while (Date.now() < end);
                const shown = () => new Promise((resolve) => addEventListener("m3lake:rows", resolve, { once: true }));
                await shown();
                const { columns } = (await shown()).detail.panels[0];
                return [end, Date.parse(columns[1].cells[0].replace(" ", "T"))];
            }"""
        )
    # One reply may have been on its way. From a backlog, the second would be nearly a second old.
    assert newest > stalled_until - 500
