"""What the README and the manual tell a user to run."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/lake.md",
        "docs/live.md",
        "docs/views.md",
        "docs/upkeep.md",
        "docs/operations.md",
        "docs/joins.md",
    ],
)
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    text = (ROOT / page).read_text(encoding="utf-8")
    blocks = list(re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE))
    assert blocks
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks:
        # The blank lines make a traceback point at the page's own line.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], ROOT / page, "exec"), names)


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"python3 -m venv .* -s tests", (ROOT / ".ci" / "run").read_text(encoding="utf-8"))
    assert command in (ROOT / "README.md").read_text(encoding="utf-8")
