"""Executes the notebooks in place, and keeps the outputs that suit a code host.

python -m tools.notebooks [NOTEBOOK ...]
"""

import os
import sys
import time
from base64 import b64decode, b64encode
from collections.abc import Mapping
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import nbformat
from nbclient import NotebookClient
from PIL import Image
from traitlets.config import Config

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
WIDGET = "application/vnd.jupyter.widget-view+json"


def read(path: Path) -> Any:
    return nbformat.read(path, as_version=4)


def settings_cell(notebook: Any) -> Any:
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", ()))
    return cell


def executed(path: Path, folder: Path, settings: Mapping[str, object] | None = None) -> Any:
    """The notebook, run in `folder` by a new kernel. `settings` override those of its first cell."""
    notebook = read(path)
    settings_cell(notebook).source += "".join(f"\n{name} = {value!r}" for name, value in (settings or {}).items())
    with TemporaryDirectory() as sockets:
        # Over TCP, two tests at once could be given the same free port.
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/kernel"}})
        NotebookClient(
            notebook, config=config, record_timing=False, startup_timeout=300, store_widget_state=False
        ).execute(cwd=folder)
    return notebook


def tidied(notebook: Any, folder: Path) -> Any:
    """With smaller pictures, and without progress bars, widgets, which need their kernel, or `folder`'s name."""
    notebook.metadata.language_info = {"name": "python"}
    for cell in notebook.cells:
        if cell.cell_type == "code":
            for output in cell.outputs:
                if "image/png" in output.get("data", ()):
                    output.data["image/png"] = _with_palette(output.data["image/png"])
            # A progress bar leaves an output without data.
            cell.outputs = [own for own in cell.outputs if own.get("data") != {} and WIDGET not in own.get("data", ())]
    return nbformat.reads(nbformat.writes(notebook).replace(f"{folder}{os.sep}", ""), as_version=4)


def _with_palette(png: str) -> str:
    """A chart has few colours, and takes a tenth of the bytes this way."""
    picture, smaller = Image.open(BytesIO(b64decode(png))).convert("RGB"), BytesIO()
    picture.quantize(method=Image.Quantize.MAXCOVERAGE).save(smaller, "PNG", optimize=True)
    return b64encode(smaller.getvalue()).decode()


def main() -> None:
    # New lakes, so that each notebook shows its first run. Here, because /tmp may be in memory, where no read is cold.
    (FOLDER / "lakes").mkdir(exist_ok=True)
    with TemporaryDirectory(dir=FOLDER / "lakes") as scratch:
        folder = Path(scratch).resolve()
        for path in map(Path, sys.argv[1:] or NOTEBOOKS):
            started = time.perf_counter()
            nbformat.write(tidied(executed(path, folder), folder), path)
            print(f"{path.name}: {time.perf_counter() - started:.0f} s, {path.stat().st_size // 1000} kB", flush=True)


if __name__ == "__main__":
    main()
