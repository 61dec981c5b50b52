"""Unpacks bit-packed deltas four at a time, in vector registers.

Eight values fill a whole number of bytes, so each group of eight has its values at the same offsets and shifts.
"""

from collections.abc import Iterator
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

# Imported so that the compile cache notices an edit to this file.
import m3lake.core.compiled  # noqa: F401

GROUP = 8
# A value may start 7 bits into its first byte.
WIDEST_IN_ONE_LOAD = 56
_WORD, _LANE = ir.IntType(64), ir.IntType(32)
_FOUR = ir.VectorType(_WORD, 4)
_ZEROS = _FOUR([0] * 4)


def _vector(builder: Any, words: list[Any]) -> Any:
    vector = _ZEROS
    for lane, word in enumerate(words):
        vector = builder.insert_element(vector, word, _LANE(lane))
    return vector


def _shuffled(builder: Any, vector: Any, *lanes: int) -> Any:
    """Lane 4 is zero."""
    return builder.shuffle_vector(vector, _ZEROS, ir.VectorType(_LANE, 4)(lanes))


def _unpacked(context: Any, builder: Any, image: Any, position: Any, width: Any, group: Any) -> Iterator[Any]:
    """Each half of a group. LLVM moves out of the loop all that does not depend on `group`."""
    mask = builder.sub(builder.shl(_WORD(1), width), _WORD(1))
    start = builder.add(position, builder.mul(group, width))
    for half in (range(4), range(4, 8)):
        bits = [builder.mul(width, _WORD(place)) for place in half]
        offsets = [builder.add(start, builder.lshr(bit, _WORD(3))) for bit in bits]
        if context.enable_boundscheck:
            for byte in (offsets[0], builder.add(offsets[-1], _WORD(7))):
                cgutils.do_boundscheck(context, builder, byte, image.nitems)
        words = [builder.load(builder.gep(image.data, [offset]), align=1, typ=_WORD) for offset in offsets]
        shifts = builder.and_(_vector(builder, bits), _FOUR([7] * 4))
        yield builder.and_(builder.lshr(_vector(builder, words), shifts), _vector(builder, [mask] * 4))


@intrinsic  # type: ignore[untyped-decorator]
def sum_groups(typing_context: Any, image: Any, position: Any, width: Any, groups: Any) -> Any:
    """The sum of so many groups of packed values, from the byte at `position`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        image = context.make_array(signature.args[0])(context, builder, arguments[0])
        position, width, groups = arguments[1:]
        totals = cgutils.alloca_once_value(builder, _ZEROS)
        with cgutils.for_range(builder, groups) as loop:
            halves = builder.add(*_unpacked(context, builder, image, position, width, loop.index))
            builder.store(builder.add(builder.load(totals), halves), totals)
        pairs = builder.add(builder.load(totals), _shuffled(builder, builder.load(totals), 2, 3, 4, 4))
        return builder.add(builder.extract_element(pairs, _LANE(0)), builder.extract_element(pairs, _LANE(1)))

    return types.int64(image, types.int64, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_up_groups(typing_context: Any, image: Any, position: Any, width: Any, least: Any, value: Any, out: Any) -> Any:
    """Fill the whole groups of `out` with the running total, from `value`, of each packed value plus `least`.

    Gives the last total.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        image, out = (context.make_array(signature.args[nth])(context, builder, arguments[nth]) for nth in (0, 5))
        position, width, least, value = arguments[1:5]
        carried = cgutils.alloca_once_value(builder, _vector(builder, [value] * 4))
        with cgutils.for_range(builder, builder.udiv(out.nitems, _WORD(GROUP))) as loop:
            for half, packed in enumerate(_unpacked(context, builder, image, position, width, loop.index)):
                sums = builder.add(packed, _vector(builder, [least] * 4))
                sums = builder.add(sums, _shuffled(builder, sums, 4, 0, 4, 2))
                sums = builder.add(sums, _shuffled(builder, sums, 4, 4, 1, 1))
                place = builder.add(builder.mul(loop.index, _WORD(GROUP)), _WORD(4 * half))
                target = builder.bitcast(builder.gep(out.data, [place]), _FOUR.as_pointer())
                builder.store(builder.add(builder.load(carried), sums), target, align=8)
                builder.store(builder.add(builder.load(carried), _shuffled(builder, sums, 3, 3, 3, 3)), carried)
        return builder.extract_element(builder.load(carried), _LANE(0))

    return types.int64(image, types.int64, types.int64, types.int64, types.int64, out), generate
