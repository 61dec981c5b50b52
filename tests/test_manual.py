"""What the README and the manual tell a user to run, and where they send one."""

import re
from pathlib import Path

import pytest

from tools.notebooks import NOTEBOOKS, read

ROOT = Path(__file__).parents[1]
PATTERNS = ("*.md", "docs/**/*.md", "notebooks/*.md", "data_specs/**/*.md")
PAGES = {path: path.read_text(encoding="utf-8") for pattern in PATTERNS for path in sorted(ROOT.glob(pattern))}
README = PAGES[ROOT / "README.md"]
BUCKETS = ROOT / "docs" / "object-storage.md"
PYTHON = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)


def name_of(path):
    return str(path.relative_to(ROOT))


def run_page(page):
    text, names = PAGES[page], {"__name__": "__main__"}
    for block in PYTHON.finditer(text):
        # The blank lines make a traceback point at the page's own line.
        exec(compile("\n" * text.count("\n", 0, block.start(1)) + block[1], page, "exec"), names)


# A page with a bucket is run in `tests/cloud`, which has a server for it.
@pytest.mark.parametrize(
    "page", [page for page, text in PAGES.items() if PYTHON.search(text) and page != BUCKETS], ids=name_of
)
def test_a_pages_python_runs_from_top_to_bottom(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page)


def test_no_python_is_fenced_so_that_it_escapes_the_run():
    # The reference holds signatures, and the docstrings' examples, which are run where they stand.
    for page, text in PAGES.items():
        if page.name != "api.md":
            assert text.count("```py") == len(PYTHON.findall(text)), page


def test_every_link_leads_to_a_file_and_a_heading():
    prose = {path: "\n".join(c.source for c in read(path).cells if c.cell_type == "markdown") for path in NOTEBOOKS}
    for page, text in (PAGES | prose).items():
        for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"(?s)```.*?```", "", text)):
            target = (page.parent / file).resolve() if file else page
            assert target.exists(), (page, file)
            if anchor:
                headings = re.findall(r"^#+ (.*)", PAGES[target], re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], page


def test_the_readme_lists_every_page():
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in README] == []


def test_ci_runs_the_readmes_test_command():
    (command,) = re.findall(r"python3 -m venv .* -s tests", README)
    lines = (ROOT / ".ci" / "run").read_text(encoding="utf-8").splitlines()
    steps = command.split(" && ")
    assert [line for line in lines if line in steps] == steps
