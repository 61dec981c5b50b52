"""How a chart's errors name what was given: to a caller by its arguments, and in a browser by the form's fields."""

from collections.abc import Mapping
from typing import NamedTuple


class Wording(NamedTuple):
    # For `start` and `end`, a template for the value.
    templates: Mapping[str, str]
    for_too_many_rows: str

    def named(self, name: str, text: str | None) -> str:
        return self.templates[name].format(text)


OF_THE_CALL = Wording(
    {"start": "start={!r}", "end": "end={!r}"}, "Name some symbols, narrow the range, or raise max_points."
)
OF_THE_FORM = Wording({"start": "From “{}”", "end": "To “{}”"}, "Name some symbols, or narrow From and To.")
