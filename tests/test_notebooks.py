"""Each notebook runs at a small scale, and its committed form suits a code host."""

import ast
import re

import nbformat
import pytest

import m3lake
from tools.notebooks import NOTEBOOKS, WIDGET, executed, read, settings_cell, tidied

SMALL = {
    "VOLUMES": ["a", "b"],
    "PROFILE": "tiny",
    "DAYS": 2,
    "SCALE": 0.5,
    "RUNS": 1,
    "CLIENTS": 1,
    "CLIENT_COUNTS": [1, 2],
    "THREAD_COUNTS": [1, 2],
    "VOLUME_COUNTS": [1, 3],
    "STRIPED_DAYS": 1,
    "KANAGA_DAYS": 1,
    "KANAGA_SCALE": 0.2,
    "FILES": None,
    "QUOTES": 5_000,
    "POINTS": 5_000,
    "RATE": 1_000,
    "QUERIES": 5,
    "FEED_SECONDS": 1,
}
MOST_BYTES = 500_000

each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def outputs(notebook, kind):
    return [output for cell in code_cells(notebook) for output in cell.outputs if kind in output.get("data", ())]


def complaints(notebook):
    return [output for cell in code_cells(notebook) for output in cell.outputs if output.get("name") == "stderr"]


def test_there_are_seven():
    assert [path.name[0] for path in NOTEBOOKS] == list("1234567")


@each_notebook
def test_it_runs_and_draws_what_is_committed(path, tmp_path):
    committed = read(path)
    names = re.findall(r"^(\w+) = ", settings_cell(committed).source, re.MULTILINE)
    notebook = executed(path, tmp_path, {name: SMALL[name] for name in names})
    assert len(outputs(notebook, WIDGET)) == len(
        re.findall(r"views\.(xy_chart|newest_rows)\(", path.read_text("utf-8"))
    )
    notebook = tidied(notebook, tmp_path)
    assert not complaints(notebook)
    assert str(tmp_path) not in nbformat.writes(notebook)
    assert len(outputs(notebook, "image/png")) == len(outputs(committed, "image/png")) > 0


@each_notebook
def test_the_committed_form_is_one_whole_small_run(path):
    notebook = read(path)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    assert cells[0] == settings_cell(notebook)
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not complaints(notebook) and not outputs(notebook, WIDGET)
    assert path.stat().st_size < MOST_BYTES
    texts = [output.get("text", "") for cell in cells for output in cell.outputs]
    texts += [output.data[kind] for kind in ("text/plain", "text/html") for output in outputs(notebook, kind)]
    absolute_path = r"""(?<![^\s'">])/[\w.-]+/"""
    assert not re.findall(f"{absolute_path}|<script|https?://", "\n".join(texts))


@each_notebook
def test_it_uses_only_public_names(path):
    public = {"m3lake": dir(m3lake), "bench": m3lake.bench.__all__, "views": m3lake.views.__all__}
    for node in ast.walk(ast.parse("\n".join(cell.source for cell in code_cells(read(path))))):
        if isinstance(node, ast.Attribute):
            owner = ast.unparse(node.value).removeprefix("m3lake.")
            assert not node.attr.startswith("_") and node.attr in public.get(owner, [node.attr])
        elif isinstance(node, ast.Import | ast.ImportFrom):
            assert "m3lake." not in ast.unparse(node)
            if getattr(node, "module", None) == "m3lake":
                assert {alias.name for alias in node.names} <= set(public["m3lake"])


def test_a_progress_bar_shows_in_the_cell_and_leaves_nothing(tmp_path):
    source = """import time
from m3lake.core.progress import progress_bar
with progress_bar("Working", 2, "steps") as bar:
    time.sleep(bar.delay)
    bar.update()
"""
    cell = nbformat.v4.new_code_cell(source, metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), tmp_path / "bar.ipynb")
    [cell] = executed(tmp_path / "bar.ipynb", tmp_path).cells
    assert [(output.output_type, output.data) for output in cell.outputs] == [("display_data", {})]
