"""Reaching memory from kernels. Callers check a load's position; Numba's bounds checks cover it too."""

import mmap
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

from m3lake.core.arrays import Ints
from m3lake.jit.compiled import lean_kernel, subroutine
from m3lake.jit.instructions import call, check_bounds

LINE_BYTES = 64
MEMORY_PAGE, _WILL_NEED = mmap.PAGESIZE, mmap.MADV_WILLNEED
# Linux reads no more than its read-ahead window for one request.
_LARGEST_REQUEST = 128 * 1024
# A larger table would push its own start out of the cache again.
_MOST_BYTES_TO_WARM = 1 << 20

_madvise: Any = types.ExternalFunction("madvise", types.int32(types.intp, types.intp, types.int32))
_mincore: Any = types.ExternalFunction("mincore", types.int32(types.intp, types.intp, types.uintp))


def _loader(bits: int) -> Any:
    """An unaligned little-endian load from a byte array. A narrow integer is widened without a sign."""

    def typed(typing_context: Any, image: Any, position: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = context.make_array(signature.args[0])(context, builder, arguments[0])
            offset = arguments[1]
            check_bounds(context, builder, array, offset, offset.type(bits // 8))
            pointer = builder.bitcast(builder.gep(array.data, [offset]), ir.IntType(bits).as_pointer())
            return builder.zext(builder.load(pointer, align=1, typ=ir.IntType(bits)), ir.IntType(64))

        return types.int64(image, types.int64), generate

    return intrinsic(typed)


def _storer(bits: int) -> Any:
    """The store of an integer's lowest so many bits that matches such a load."""

    def typed(typing_context: Any, image: Any, position: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = context.make_array(signature.args[0])(context, builder, arguments[0])
            _, offset, value = arguments
            check_bounds(context, builder, array, offset, offset.type(bits // 8))
            pointer = builder.bitcast(builder.gep(array.data, [offset]), ir.IntType(bits).as_pointer())
            builder.store(builder.trunc(value, ir.IntType(bits)), pointer, align=1)
            return context.get_dummy_value()

        return types.none(image, types.int64, types.int64), generate

    return intrinsic(typed)


load8, load16, load32, load64 = map(_loader, (8, 16, 32, 64))
store32, store64 = map(_storer, (32, 64))


@intrinsic  # type: ignore[untyped-decorator]
def copy_bytes(typing_context: Any, source: Any, out: Any, position: Any) -> Any:
    """Copies all of `source` into `out` from there on, and gives the position after it. They may overlap."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, out = (context.make_array(signature.args[nth])(context, builder, arguments[nth]) for nth in (0, 1))
        with builder.if_then(cgutils.is_not_null(builder, source.nitems)):
            check_bounds(context, builder, out, arguments[2], source.nitems)
            cgutils.raw_memmove(builder, builder.gep(out.data, [arguments[2]]), source.data, source.nitems, 1)
        return builder.add(arguments[2], source.nitems)

    return types.int64(source, out, types.int64), generate


def array_at(dtype: DTypeLike) -> Any:
    """Makes a call that gives an array of some length at some address, over memory that the caller keeps alive."""
    array_type = types.Array(numba.from_dtype(np.dtype(dtype)), 1, "C")
    item_bytes = np.dtype(dtype).itemsize

    def typed(typing_context: Any, address: Any, length: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            array = context.make_array(array_type)(context, builder)
            data, size = builder.inttoptr(arguments[0], array.data.type), arguments[1].type(item_bytes)
            context.populate_array(array, data=data, shape=[arguments[1]], strides=[size], itemsize=size, meminfo=None)
            return array._getvalue()

        return array_type(types.int64, types.int64), generate

    return intrinsic(typed)


bytes_at, words_at = array_at(np.uint8), array_at(np.int64)


@intrinsic  # type: ignore[untyped-decorator]
def call_back(typing_context: Any, address: Any, first: Any, second: Any, third: Any, fourth: Any) -> Any:
    """Calls the C function at an address, which takes four integers and gives one."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        function_type = ir.FunctionType(ir.IntType(64), [ir.IntType(64)] * 4)
        return builder.call(builder.inttoptr(arguments[0], function_type.as_pointer()), arguments[1:])

    return types.int64(*[types.int64] * 5), generate


def prefetch(builder: Any, pointer: Any) -> None:
    int32 = ir.IntType(32)
    call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, int32(0), int32(3), int32(1))


@intrinsic  # type: ignore[untyped-decorator]
def touch(typing_context: Any, address: Any) -> Any:
    """Asks the processor for a line of memory before it is needed. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        prefetch(builder, builder.inttoptr(arguments[0], cgutils.voidptr_t))
        return context.get_dummy_value()

    return types.none(types.int64), generate


@subroutine
def warm(table: NDArray[Any], look_ups: int) -> None:
    """Fetch a table in order, which is quicker than by the misses of so many look-ups at random places."""
    size = len(table) * table.itemsize
    if size <= min(_MOST_BYTES_TO_WARM, look_ups * LINE_BYTES):
        for offset in range(0, size, LINE_BYTES):
            touch(table.ctypes.data + offset)


@lean_kernel
def request(address: int, start: int, end: int) -> None:
    """Ask the drive for these bytes of a mapped file, and do not wait for them."""
    if start < end:
        for part in range((address + start) // MEMORY_PAGE * MEMORY_PAGE, address + end, _LARGEST_REQUEST):
            _madvise(part, min(_LARGEST_REQUEST, address + end - part), _WILL_NEED)


@subroutine
def is_cached(address: int, answer: Ints) -> bool:
    """Whether a byte of a mapped file is in memory. `answer` is room for the system's reply."""
    answer[0] = 1
    _mincore(address // MEMORY_PAGE * MEMORY_PAGE, 1, answer.ctypes.data)
    return bool(answer[0] & 1)
