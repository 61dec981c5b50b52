import sys

import pytest

from m3lake.core.documents import Document, Section, Table, as_html, as_text, table_lines


def test_figures_line_up_on_the_right():
    table = Table(["name", "ms"], [["a", "1,234,567"], ["longer", "2.5"]], total=["all", "9"])
    text = as_text(Document("Title", {}, [Section("Times", table)], "Small print."))
    assert (
        "\n".join(["  name           ms", "  a       1,234,567", "  longer        2.5", "  all             9"]) in text
    )


def test_no_text_becomes_markup():
    tag = "<x>"
    table = Table([tag], [[tag]], [tag], headings={0: tag}, remarks=[tag])
    html = as_html(Document(tag, {tag: tag}, [Section(tag, table, [tag], tag, tag, {tag: tag})], tag))
    assert tag not in html
    assert html.count("&lt;x&gt;") == 15


def test_a_remark_goes_beside_its_row_or_else_under_it():
    table = Table(["name", "ms"], [["a", "1"], ["b", "2"]], headings={0: "Both"}, remarks=["the first one", "the last"])
    assert table_lines(table, 27) == ["name      ms", "Both", "  a        1  the first one", "  b        2  the last"]
    assert table_lines(table, 26)[2:] == ["  a        1", "    the first one", "  b        2", "    the last"]


def test_a_wide_table_is_squeezed_and_then_goes_on_below():
    table = Table(["name", "one", "two", "three"], [["a", "1", "2", "3"]])
    assert table_lines(table, 21) == ["name  one  two  three", "a       1    2      3"]
    assert table_lines(table, 14) == ["name  one  two", "a       1    2", "", "name   three", "a          3"]


@pytest.mark.parametrize(("is_terminal", "columns", "width"), [(True, 80, 80), (True, 300, 120), (False, 80, 126)])
def test_text_fits_a_terminal_and_is_whole_elsewhere(monkeypatch, is_terminal, columns, width):
    monkeypatch.setenv("COLUMNS", str(columns))
    monkeypatch.setattr(sys.stdout, "isatty", lambda: is_terminal)
    table = Table(["name", *["heading"] * 12, "0123456789"], [["a", *["1"] * 13]])
    text = as_text(Document("Title", {"Fact": "word " * 60}, [Section("Times", table, ["word " * 60])]))
    assert max(map(len, text.splitlines())) == width


def test_a_figure_goes_in_the_section_that_names_it():
    sections = [Section("First", notes=["a"]), Section("Second", figures=["own"]), Section("Empty", figures=["absent"])]
    html = as_html(Document("Title", {}, sections), {"own": "<own/>", "loose": "<loose/>"})
    assert html.index("<loose/>") < html.index("First") < html.index("Second") < html.index("<own/>")
    assert "Empty" not in html
