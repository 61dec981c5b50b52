"""A file's checksums: one CRC-32 for each block before them, and one for the footer after them.

Blocks match the system's pages, so checking what a query reads makes it read nothing more. Each checksum is stored
XORed with a number from the manifest, so that another file's blocks do not pass with their own checksums.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from m3lake.core.arrays import Bytes
from m3lake.jit.compiled import kernel
from m3lake.jit.crc import checksum, crc32

BLOCK_BITS = 12
BLOCK_BYTES = 1 << BLOCK_BITS


class Checksums:
    """Of a file's bytes so far, as they are written."""

    def __init__(self) -> None:
        self.size = self.whole = self._of_last_block = 0
        self._of_full_blocks: list[NDArray[np.uint32]] = []

    def add(self, content: Any) -> None:
        data = np.frombuffer(content, np.uint8)
        full, self._of_last_block, self.whole = _continued(data, self.size, self._of_last_block, self.whole)
        self._of_full_blocks.append(full)
        self.size += len(data)

    def table(self, footer: bytes, parquet_crc32: int) -> bytes:
        last = np.array([self._of_last_block] * bool(self.size % BLOCK_BYTES) + [checksum(footer)], np.uint32)
        return bytes((np.concatenate([*self._of_full_blocks, last]) ^ np.uint32(parquet_crc32)).tobytes())


def of_blocks(content: Any) -> NDArray[np.uint32]:
    """Of bytes that start with a block. The last may be short."""
    full, of_last_block, _ = _continued(np.frombuffer(content, np.uint8), 0, 0, 0)
    return np.append(full, np.uint32(of_last_block)) if len(content) % BLOCK_BYTES else full


@kernel
def _continued(data: Bytes, start: int, of_block: int, whole: int) -> tuple[NDArray[np.uint32], int, int]:
    """The checksums of the blocks that these bytes complete, of the block that they leave open, and of all bytes."""
    full, position = np.empty((start % BLOCK_BYTES + len(data)) // BLOCK_BYTES, np.uint32), 0
    for block in range(len(full)):
        own = data[position : (block + 1) * BLOCK_BYTES - start % BLOCK_BYTES]
        full[block], of_block, whole, position = crc32(own, of_block), 0, crc32(own, whole), position + len(own)
    return full, crc32(data[position:], of_block), crc32(data[position:], whole)
