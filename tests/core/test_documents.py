from m3lake.core.documents import Document, Section, Table, as_html, as_text


def test_figures_line_up_on_the_right():
    table = Table(["name", "ms"], [["a", "1,234,567"], ["longer", "2.5"]], total=["all", "9"])
    text = as_text(Document("Title", {}, [Section("Times", table)], "Small print."))
    assert (
        "\n".join(["  name           ms", "  a       1,234,567", "  longer        2.5", "  all             9"]) in text
    )


def test_no_text_becomes_markup():
    tag = "<x>"
    html = as_html(Document(tag, {tag: tag}, [Section(tag, Table([tag], [[tag]], [tag]), [tag])], tag))
    assert tag not in html
    assert html.count("&lt;x&gt;") == 9
