"""What the tests in a browser share."""

import re

from playwright.sync_api import expect

TEN = 1_704_207_600 * 10**9

expect.set_options(timeout=60_000)


def card(tab):
    return dict(zip(*(tab.locator(f".m3-tip {tag}").all_text_contents() for tag in ("dt", "dd")), strict=True))


def screen_place(tab, across, up):
    """Of a point so far from the least to the greatest value. The axes reach 3% further at each end."""
    area = tab.locator(".m3-area").bounding_box()
    x, y = ((part + 0.03) / 1.06 for part in (across, up))
    return area["x"] + x * area["width"], area["y"] + (1 - y) * area["height"]


def opened(tab, url):
    tab.goto(url)
    tab.wait_for_selector(".m3-summary:not(:empty)")


def enter(tab, name, text):
    """Into a field of the chart."""
    tab.fill(f".m3-chart [name={name}]", text)
    tab.keyboard.press("Enter")


def expect_points(tab, count):
    """Of a chart that is not zoomed."""
    expect(tab.locator(".m3-summary")).to_have_text(re.compile(f"^{count:,} point"))
