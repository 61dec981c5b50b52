"""The front end's files. anywidget takes one module, so each host joins the scripts it needs, in order."""

from importlib.resources import files

_VIEWS = ("shared", "channel", "grid", "blotter", "picture", "plot", "keys", "card", "chart")
_HOSTS = {"page": ("address", "page"), "widget": ("widget",)}


def text_of(*names: str) -> str:
    return "\n".join((files(__package__) / "web" / name).read_text(encoding="utf-8") for name in names)


def script_for(host: str) -> str:
    return text_of(*(f"{name}.js" for name in (*_VIEWS, *_HOSTS[host])))
