"""Progress bars for long work."""

import sys
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tqdm import tqdm


def progress_bar(description: str, total: float | None, unit: str, *, show: bool = True) -> "tqdm[Any]":
    """A bar on standard error, or in a notebook's cell, that stays hidden while the work is quick."""
    # Imported here, because most queries show none.
    from tqdm import tqdm

    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    file: Any = _CellLine() if hasattr(shell, "kernel") else None
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=total is None or total >= 10_000,
        file=file,
        delay=1.0,
        mininterval=0.5,
        leave=False,
        # A bar within a bar takes its line. A second line needs cursor codes, which notebooks and logs show as text.
        position=0,
        disable=not show,
    )


class _CellLine:
    """An output that can be emptied. What was written to standard error would leave a red box behind."""

    encoding = "utf-8"

    def __init__(self) -> None:
        self._output: Any = None

    def write(self, text: str) -> None:
        content = {"text/plain": text.strip()} if text.strip() else {}
        if self._output:
            self._output.update(content, raw=True)
        elif content:
            self._output = sys.modules["IPython"].display.display(content, raw=True, display_id=True)

    def flush(self) -> None:
        """Each write is sent at once."""
