"""The error for an optional package that is not installed."""

from importlib.util import find_spec

from m3lake.core.errors import LakeError


def require_extra(extra: str, package: str, purpose: str) -> None:
    if find_spec(package) is None:
        raise LakeError(f"{purpose} needs the extra {extra!r}. Install it with: pip install {package}")
