"""The page's choices in real Chromium: what the fields take, and what outlasts a change of table or a reload."""

import re

import pytest
from playwright.sync_api import expect

from m3lake import views
from tests.views.desk.helpers import enter, expect_points, opened


@pytest.fixture
def url(tiny_lake):
    with views.serve(tiny_lake) as page:
        yield page.url


def fields(tab):
    return [tab.input_value(f".m3-chart [name={name}]") for name in ("table", "x", "y", "symbols", "start", "end")]


def test_from_and_to_take_times_and_stay_on_the_date_shown(tab, url, tiny_lake):
    opened(tab, url)
    enter(tab, "start", "10:00")
    expect_points(tab, tiny_lake.trades(None, "2011-12-30 10:00").height)
    enter(tab, "start", "2011-12-29 9:45")
    enter(tab, "end", "11:00")
    expect_points(tab, tiny_lake.trades(None, "2011-12-29 09:45", "2011-12-29 11:00").height)
    enter(tab, "start", "10:30")
    expect_points(tab, tiny_lake.trades(None, "2011-12-29 10:30", "2011-12-29 11:00").height)
    assert fields(tab)[-2:] == ["2011-12-29 10:30", "11:00"]


def test_errors_speak_of_the_fields(tab, tiny_lake):
    with views.serve(tiny_lake, max_points=50_000) as page:
        opened(tab, page.url)
        for name, text, message in [
            ("start", "", "at most 50,000 points, since it never samples. Name some symbols, or narrow From and To."),
            ("end", "<b>noon", "To “<b>noon” is not a date or a time. Try 2011-12-15, 9:30,"),
            ("end", "2011-10-01", None),
            ("start", "2011-11-31", "From “2011-11-31” has a day that does not exist."),
            ("start", "2011-12-29", "From “2011-12-29” is after To “2011-10-01”. Swap them."),
        ]:
            enter(tab, name, text)
            if message:
                expect(tab.locator(".m3-chart .m3-notice")).to_contain_text(message)
        enter(tab, "start", "2011-09-30")
        first, *_, last = tiny_lake.dates("trades")
        expect(tab.locator(".m3-plot .m3-empty")).to_have_text(f"No points. trades has rows from {first} to {last}.")


def test_another_table_keeps_the_range_the_symbols_and_the_axes_that_it_has(tab, url, tiny_lake):
    opened(tab, url)
    tab.select_option("[name=x]", "seq")
    for name, text in {"symbols": "AAA", "start": "2011-12-29 10:00", "end": "12:00"}.items():
        enter(tab, name, text)
    tab.select_option("[name=table]", "quotes")
    expect_points(tab, tiny_lake.quotes("AAA", "2011-12-29 10:00", "2011-12-29 12:00")["bid"].count())
    assert fields(tab) == ["quotes", "seq", "bid", "AAA", "2011-12-29 10:00", "12:00"]


def test_a_reload_brings_back_every_choice(tab, url):
    opened(tab, url)
    tab.locator(".m3-blotter select").first.select_option("nbbo")
    tab.fill(".m3-blotter [name=symbols]", "AAA, a&b #1")
    tab.click("button:text-is('Pause')")
    tab.select_option("[name=table]", "quotes")
    expect(tab.locator("[name=y]")).to_have_value("bid")
    tab.select_option("[name=y]", "ask")
    for name, text in {"symbols": "AAA", "start": "2011-12-29", "end": "15:00"}.items():
        enter(tab, name, text)
    tab.check("[name=follow]")
    tab.wait_for_selector(".m3-chart[aria-busy=false]")
    tab.press(".m3-area", "x")
    expect(tab).to_have_url(re.compile("zoom-x"))
    zoomed = re.match(r"[\d,]+ of [\d,]+ points", tab.text_content(".m3-summary"))[0]

    tab.reload()
    expect(tab.locator(".m3-summary")).to_contain_text(zoomed)
    assert fields(tab) == ["quotes", "time", "ask", "AAA", "2011-12-29", "15:00"] and tab.is_checked("[name=follow]")
    expect(tab.locator(".m3-blotter select").first).to_have_value("nbbo")
    expect(tab.locator(".m3-status")).to_have_text("paused")
    assert tab.input_value(".m3-blotter [name=symbols]") == "AAA, a&b #1"


def test_an_address_from_another_lake_says_what_is_missing(tab, url):
    tab.goto(f"{url}#rows=fills&table=fills&zoom-x=1/0&zoom-x=soon")
    expect(tab.locator(".m3-blotter .m3-empty")).to_have_text("The lake has no table “fills” yet")
    expect(tab.locator(".m3-chart .m3-notice")).to_contain_text("no table 'fills'")
    tab.goto(f"{url}#table=trades&zoom-x=1/0&zoom-x=soon&zoom-y=1")
    expect_points(tab, 60_000)
