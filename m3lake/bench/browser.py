"""Headless Chromium, driven by Playwright."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from m3lake.core.errors import LakeError
from m3lake.core.extras import require_extra

if TYPE_CHECKING:
    from playwright.sync_api import Browser

_COMMANDS = ("chromium", "chromium-browser", "google-chrome")


def chromium_path() -> str:
    require_extra("browser", "playwright", "Driving a browser")
    commands = [named] if (named := os.environ.get("M3LAKE_CHROMIUM")) else _COMMANDS
    if path := next(filter(None, map(shutil.which, commands)), None):
        return path
    raise LakeError(
        f"There is no {' or '.join(commands)} to run. Install Chromium (on Debian: apt-get install chromium), "
        "or set M3LAKE_CHROMIUM to its path."
    )


@contextmanager
def headless_chromium() -> Iterator["Browser"]:
    path = chromium_path()
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        # Without a graphics card, Chromium would emulate one, which is slower than drawing in software.
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"], handle_sigint=False)
