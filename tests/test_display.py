"""What Jupyter shows of a lake and of the summaries. Users' text stays text."""

import re
from html import unescape

import m3lake

MARKUP = "<b>&x"


def words(thing):
    html = thing._repr_html_()
    assert "<b>" not in html
    return " ".join(unescape(re.sub(r"<style>.*</style>|<[^>]*>", " ", html, flags=re.DOTALL)).split())


def test_a_lake_shows_its_tables_and_volumes(tiny_lake):
    shown = words(tiny_lake)
    assert shown == words(tiny_lake.info())
    assert re.search(r"quotes 600,000 300 [\d.]+ MB [\d.]+ 30 2011-11-17 2011-12-30 trades 60,000", shown)
    assert f"{tiny_lake.path} - hot 600" in shown


def test_a_lakes_names_stay_text(tmp_path):
    lake = m3lake.create(tmp_path / MARKUP)
    assert "No rows yet" in words(lake)
    lake.append(MARKUP, {"symbol": ["A"], "time": ["2024-01-02 10:00"], "exchange": [MARKUP]})
    assert words(lake).count(MARKUP) == 4


def test_live_rows_show_without_a_size_per_row(empty_lake):
    with empty_lake.live() as live:
        live.append("trades", {"symbol": "A", "time": "2024-01-02 10:00", "price": 1.0, "size": 1})
        assert "trades 1 0 0 B - 1 2024-01-02" in words(empty_lake)


def test_an_import_shows_where_its_rows_went():
    skipped = {f"{MARKUP}{number}": "it is empty" for number in range(23)}
    summary = m3lake.ImportSummary(["a"], skipped, 1204, 1, {"trades": 1200}, {"trades": 3}, {MARKUP: 2})
    shown = words(summary)
    assert "Files imported 1 Rows read 1,204 Counted in two tables 1" in shown
    assert f"stored set aside already stored replaced {MARKUP} 0 0 2 0 trades 1,200 3 0 0" in shown
    assert shown.endswith(f"{MARKUP}19: it is empty And 3 more, which the attribute 'skipped' lists.")


def test_upkeep_shows_its_files_and_bytes():
    assert (
        words(m3lake.UpkeepSummary(1, 2_500_000, 1200, 900))
        == "Upkeep Written 1 file, 2.50 MB Removed 1,200 files, 900 B"
    )
