"""The form of the lake's own small files: a line with the format and a checksum, then a line of JSON."""

import json
import re
import zlib
from typing import Any

from m3lake.core.errors import LakeError, explaining_os_errors
from m3lake.store.storage import Location

FORMAT_VERSION = 2
_FORMAT = re.compile(rb'\{"format": (\d{1,9})[,}]')


class NewerFormatError(LakeError):
    """Unlike damage, this is never passed over."""


def seal(content: dict[str, Any]) -> bytes:
    body = json.dumps(content, separators=(",", ":")).encode() + b"\n"
    return _header(FORMAT_VERSION, body) + b"\n" + body


def unseal(path: Location, kind: str) -> dict[str, Any]:
    with explaining_os_errors(f"read a {kind} of the lake"):
        header, _, body = path.read_bytes().partition(b"\n")
    if (found := _FORMAT.match(header)) and int(found[1]) > FORMAT_VERSION:
        raise NewerFormatError(
            f"{path} is in lake format {int(found[1])}, and this m3lake reads up to format {FORMAT_VERSION}. "
            "Upgrade m3lake."
        )
    # Compared as bytes: parsed JSON would not show a changed space.
    if not found or int(found[1]) < 1 or header != _header(int(found[1]), body) or not body:
        raise LakeError(f"The {kind} {path} is damaged. Restore it from a backup.")
    content: dict[str, Any] = json.loads(body)
    return content


def _header(version: int, body: bytes) -> bytes:
    # The format goes into the checksum, or damage could pass one format off as another.
    return json.dumps({"format": version, "crc32": zlib.crc32(body, version - 1)}).encode()
