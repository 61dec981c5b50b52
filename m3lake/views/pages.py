"""One HTML file that holds a document and its charts. It has no script, and fetches nothing."""

from collections.abc import Mapping
from html import escape
from importlib.util import find_spec
from typing import TYPE_CHECKING

from m3lake.core.documents import Document, as_html
from m3lake.core.extras import missing_extra

if TYPE_CHECKING:
    from m3lake.views.chart_style import Chart

MISSING_EXTRA = missing_extra("charts", "vl_convert", "The page has no charts, because drawing them")

_STYLE = """
body { margin: 2.5em auto; max-width: 1040px; padding: 0 1.2em; color: #1c2330; background: #fff; }
figure { margin: 1.8em 0; overflow-x: auto; }
body .m3lake h2 { font-size: 1.25em; margin-top: 2em; padding-top: .8em; border-top: 1px solid #ddd; }
"""


def can_draw() -> bool:
    return find_spec("vl_convert") is not None


def as_page(document: Document, charts: "Mapping[str, Chart] | None") -> str:
    """None is for a document that has no charts, whatever is installed."""
    if charts is None or can_draw():
        figures = {name: _figure(chart) for name, chart in (charts or {}).items()}
    else:
        figures = {"remedy": f"<p>{escape(MISSING_EXTRA)}</p>"}
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(document.title)}</title>\n<style>{_STYLE}</style>\n</head>\n"
        f"<body>\n{as_html(document, figures, level=1)}\n</body>\n</html>\n"
    )


def _figure(chart: "Chart") -> str:
    import vl_convert

    return f"<figure>{vl_convert.vegalite_to_svg(chart.to_dict(), allowed_base_urls=[])}</figure>"
