"""The example in every docstring of the package runs, each on its own copy of `tiny`."""

import datetime as dt
import doctest
import importlib
import inspect
import re
from pathlib import Path

import polars as pl
import pytest

import m3lake

PACKAGE = Path(m3lake.__file__).parent
SOURCES = {path: path.read_text(encoding="utf-8") for path in sorted(PACKAGE.rglob("*.py"))}


def docstrings_in(path):
    name = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    return [found for found in doctest.DocTestFinder().find(importlib.import_module(name)) if found.examples]


DOCSTRINGS = [found for path, source in SOURCES.items() if ">>> " in source for found in docstrings_in(path)]


@pytest.mark.parametrize("docstring", DOCSTRINGS, ids=lambda docstring: docstring.name.removeprefix("m3lake."))
def test_a_docstrings_example(docstring, tiny_copy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    docstring.globs = {"lake": tiny_copy, "m3lake": m3lake, "pl": pl, "dt": dt}
    report = []
    outcome = doctest.DocTestRunner(verbose=False).run(docstring, out=report.append)
    assert outcome.attempted and not outcome.failed, "".join(report)


def test_no_example_is_passed_over():
    prompts = [line for source in SOURCES.values() for line in source.splitlines() if line.lstrip().startswith(">>> ")]
    assert len(prompts) == sum(len(docstring.examples) for docstring in DOCSTRINGS)


def public_calls():
    for module in (m3lake, m3lake.bench, m3lake.views):
        for value in (getattr(module, name) for name in module.__all__):
            members = vars(value).items() if inspect.isclass(value) else [("", value)]
            yield from (member for name, member in members if inspect.isfunction(member) and not name.startswith("_"))


@pytest.mark.parametrize("call", list(public_calls()), ids=lambda call: call.__qualname__)
def test_a_docstring_explains_every_argument(call):
    explained = re.findall(r"^    (\w+): \S", inspect.getdoc(call).partition("Args:")[2], re.MULTILINE)
    assert explained == [name for name in inspect.signature(call).parameters if name != "self"]
