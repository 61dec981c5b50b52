import inspect

import pytest

import m3lake
from m3lake.cli.main import main
from tools.api_reference import PAGE, reference

TEXT = PAGE.read_text(encoding="utf-8")


def test_the_page_is_current():
    assert reference() == TEXT, "Run: python -m tools.api_reference"


@pytest.mark.parametrize("module", [m3lake, m3lake.bench, m3lake.views], ids=lambda module: module.__name__)
def test_every_public_name_and_member_is_there(module):
    for name in module.__all__:
        _, heading, rest = TEXT.partition(f"\n### {module.__name__}.{name}\n")
        assert heading, name
        entry, value = rest.partition("\n### ")[0], getattr(module, name)
        if inspect.isfunction(value):
            assert all(f"{parameter}: " in entry for parameter in inspect.signature(value).parameters), name
        elif not issubclass(value, Exception):
            for member in {*dir(value), *inspect.get_annotations(value)}:
                assert member.startswith("_") or f"`{member}`" in entry or f"#### {name}.{member}\n" in entry, member


def test_every_command_is_there():
    assert all(f"\n| `{name}` | " in TEXT.partition("## The command")[2] for name in main.commands)
