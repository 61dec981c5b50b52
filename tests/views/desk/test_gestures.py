"""The chart under the mouse and the keyboard, in real Chromium."""

import itertools

import polars as pl
import pytest
from playwright.sync_api import expect

from m3lake import views
from tests.views.desk.helpers import TEN, card, enter, expect_points, opened, screen_place


def trade(number, price, **others):
    return {"symbol": "A", "time": TEN + number * 1_000_003, "price": price, "size": 1} | others


def test_follow_goes_on_after_resizes_and_notices_and_says_when_it_waits(tab, empty_lake):
    with empty_lake.live() as live, views.serve(live) as page:
        live.append("trades", [trade(0, 10.01), trade(1, 10.37)])
        opened(tab, page.url)
        tab.evaluate("addEventListener('m3lake:picture', ({ detail }) => (window.zoomed ||= detail.zoomed))")
        for number, width in enumerate((1280, 900, 1433), 2):
            tab.set_viewport_size({"width": width, "height": 720})
            tab.locator(".m3-area").scroll_into_view_if_needed()
            enter(tab, "symbols", "A, NOPE" if number % 2 else "A")
            live.append("trades", trade(number, 10.1 * number))
            expect_points(tab, number + 1)
        assert tab.evaluate("window.zoomed") is False
        tab.press(".m3-area", "+")
        expect(tab.locator(".m3-held")).to_have_text("Follow waits while zoomed")
        tab.press(".m3-area", "-")
        live.append("trades", trade(9, 1.0))
        expect_points(tab, 6)
        expect(tab.locator(".m3-held")).to_be_empty()


def test_the_keyboard_reaches_reads_and_zooms_every_point(tab, empty_lake):
    places = [(0, 5.0), (1, 9.0), (1, 3.0), (2, 1.0), (2, 1.0), (4, 6.0)]
    empty_lake.append("trades", [trade(*place, size=row + 1) for row, place in enumerate(places)])

    def press(key, size):
        tab.keyboard.press(key)
        expect(tab.locator(".m3-spoken")).to_contain_text(f"size {size},")
        assert card(tab)["size"] == str(size)

    with views.serve(empty_lake) as page:
        opened(tab, page.url)
        tab.focus("[name=follow]")
        tab.keyboard.press("Tab")
        expect(tab.get_by_role("application", name="Chart of price against time in trades")).to_be_focused()
        expect(tab.locator(".m3-keys")).to_be_visible()
        for key, size in [
            *(("Home", 1), ("ArrowRight", 3), ("ArrowUp", 2), ("ArrowRight", 4), ("Enter", 5), ("Shift+Enter", 4)),
            *(("End", 6), ("PageUp", 2), ("ArrowDown", 3), ("ArrowLeft", 1), ("PageDown", 4)),
        ]:
            press(key, size)
        for _ in range(3):
            tab.keyboard.press("+")
        expect(tab.locator(".m3-summary")).to_contain_text("2 of 6 points")
        for _ in range(5):
            tab.keyboard.press("Shift+ArrowRight")
        expect(tab.locator(".m3-summary")).to_contain_text("0 of 6 points")
        tab.keyboard.press("0")
        expect_points(tab, 6)
        press("Home", 1)
        tab.keyboard.press("Escape")
        expect(tab.locator(".m3-tip")).to_be_hidden()


@pytest.mark.parametrize(("width", "height"), [(1280, 720), (800, 600), (420, 800)])
def test_the_card_is_in_the_window_and_never_on_its_point(tab, empty_lake, width, height):
    places = list(itertools.product(range(5), repeat=2))
    rows = pl.DataFrame([trade(across, 1.0 + up, id=f"row {across} {up}") for across, up in places])
    empty_lake.append("trades", rows.with_columns(**{f"column_{number}": 10**12 for number in range(24)}))
    tab.set_viewport_size({"width": width, "height": height})
    with views.serve(empty_lake) as page:
        tab.goto(page.url)
        tab.wait_for_selector(".m3-symbol")
        tab.locator(".m3-foot").scroll_into_view_if_needed()
        expect_points(tab, 25)
        for across, up in places:
            x, y = screen_place(tab, across / 4, up / 4)
            tab.mouse.move(x, y)
            expect(tab.locator(".m3-tip")).to_contain_text(f"row {across} {up}")
            left, top, wide, high = tab.locator(".m3-tip").bounding_box().values()
            assert not (left - 8 < x < left + wide + 8 and top - 8 < y < top + high + 8)
            assert 0 <= left <= width - wide and 0 <= top <= height - high


def test_two_quick_clicks_step_through_rows_and_reset_only_elsewhere(tab, empty_lake):
    empty_lake.append("trades", [trade(0, 1.0), *[trade(1, 2.0)] * 3, trade(2, 3.0)])
    with views.serve(empty_lake) as page:
        opened(tab, page.url)
        tab.press(".m3-area", "+")
        expect(tab.locator(".m3-summary")).to_contain_text("3 of 5 points")
        x, y = screen_place(tab, 0.5, 0.5)
        tab.mouse.move(x, y)
        expect(tab.locator(".m3-tip")).to_contain_text("Row 1 of 3")
        tab.mouse.dblclick(x, y)
        expect(tab.locator(".m3-tip")).to_contain_text("Row 3 of 3")
        assert "3 of 5 points" in tab.text_content(".m3-summary")
        tab.mouse.dblclick(x + 60, y)
        expect_points(tab, 5)
