"""The front end's files. anywidget takes one module, so each host joins the scripts it needs, in order."""

from importlib.resources import files


def text_of(*names: str) -> str:
    return "\n".join((files(__package__) / "web" / name).read_text(encoding="utf-8") for name in names)


def script_for(host: str) -> str:
    return text_of("shared.js", "grid.js", "blotter.js", "picture.js", "plot.js", "chart.js", f"{host}.js")
