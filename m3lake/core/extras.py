"""What to tell a user who lacks an optional package."""

import shlex
import sys
from importlib.util import find_spec

from m3lake.core.errors import LakeError

# Where pip knows a module by another name.
_DISTRIBUTIONS = {
    "databento_dbn": "databento-dbn",
    "perspective": "perspective-python",
    "vl_convert": "vl-convert-python",
}


def install_command(module: str) -> str:
    """It names this interpreter, whose environment may not be active, and the package, since no index has m3lake."""
    return f"{shlex.quote(sys.executable)} -m pip install {_DISTRIBUTIONS.get(module, module)}"


def missing_extra(extra: str, module: str, purpose: str) -> str:
    return f"{purpose} needs the extra {extra!r}. Install it with: {install_command(module)}"


def require_extra(extra: str, module: str, purpose: str) -> None:
    if find_spec(module) is None:
        raise LakeError(missing_extra(extra, module, purpose))
