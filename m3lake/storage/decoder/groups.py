"""Unpacks bit-packed deltas eight at a time.

Eight values fill a whole number of bytes, so each group of eight has its values at the same offsets and shifts. The
shifts depend only on the width's last three bits, and a loop for each of those has them as constants.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

# Imported so that the compile cache notices an edit to this file.
import m3lake.core.compiled  # noqa: F401

GROUP = 8
# A value may start 7 bits into its first byte.
WIDEST_IN_ONE_LOAD = 56
_WORD = ir.IntType(64)


def _for_each_value(
    context: Any, builder: Any, signature: Any, arguments: Any, use: Callable[[Any, Any], None]
) -> None:
    """Generate the loops. The first arguments are image, position, width and groups; `use` gets place and value."""
    image = context.make_array(signature.args[0])(context, builder, arguments[0])
    position, width, groups = arguments[1:4]
    mask, whole_bytes = builder.sub(builder.shl(_WORD(1), width), _WORD(1)), builder.lshr(width, _WORD(3))
    done = builder.append_basic_block()
    switch = builder.switch(builder.and_(width, _WORD(7)), done)
    for odd_bits in range(8):
        case = builder.append_basic_block()
        switch.add_case(odd_bits, case)
        builder.position_at_end(case)
        with cgutils.for_range(builder, groups) as loop:
            start = builder.add(position, builder.mul(loop.index, width))
            for place in range(GROUP):
                carried_bytes, shift = divmod(place * odd_bits, 8)
                offset = builder.add(start, builder.add(builder.mul(whole_bytes, _WORD(place)), _WORD(carried_bytes)))
                if context.enable_boundscheck and place in (0, GROUP - 1):
                    cgutils.do_boundscheck(context, builder, builder.add(offset, _WORD(place)), image.nitems)
                word = builder.load(builder.gep(image.data, [offset]), align=1, typ=_WORD)
                packed = builder.and_(builder.lshr(word, _WORD(shift)), mask)
                use(builder.add(builder.mul(loop.index, _WORD(GROUP)), _WORD(place)), packed)
        builder.branch(done)
    builder.position_at_end(done)


@intrinsic  # type: ignore[untyped-decorator]
def sum_groups(typing_context: Any, image: Any, position: Any, width: Any, groups: Any) -> Any:
    """The sum of so many groups of packed values, from the byte at `position`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        total = cgutils.alloca_once_value(builder, _WORD(0))

        def add(place: Any, packed: Any) -> None:
            builder.store(builder.add(builder.load(total), packed), total)

        _for_each_value(context, builder, signature, arguments, add)
        return builder.load(total)

    return types.int64(image, types.int64, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def add_up_groups(
    typing_context: Any, image: Any, position: Any, width: Any, groups: Any, least: Any, value: Any, out: Any, row: Any
) -> Any:
    """Fill `out` from `row` with the running total, from `value`, of each packed value plus `least`. Gives the last."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        least, value, _, row = arguments[4:]
        out = context.make_array(signature.args[6])(context, builder, arguments[6])
        total = cgutils.alloca_once_value(builder, value)

        def add(place: Any, packed: Any) -> None:
            if context.enable_boundscheck:
                cgutils.do_boundscheck(context, builder, builder.add(row, place), out.nitems)
            builder.store(builder.add(builder.load(total), builder.add(packed, least)), total)
            builder.store(builder.load(total), builder.gep(out.data, [builder.add(row, place)]))

        _for_each_value(context, builder, signature, arguments, add)
        return builder.load(total)

    return types.int64(image, *[types.int64] * 5, out, types.int64), generate
