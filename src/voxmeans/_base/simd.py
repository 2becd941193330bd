"""Short vectors of numbers for kernels, which LLVM maps to the registers of any processor.

Numba vectorises only innermost loops, and so keeps every partial result in memory. With these,
a kernel loops over centres or window rows while a run of pixels stays in registers.

Arrays must be C-contiguous and are indexed flat, with no bounds check. Arithmetic and comparison
work lane by lane, and a scalar operand takes the type of the lanes.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

SPARE = 64  # elements after a row, so that its last run can be read or written whole
_INT32 = ir.IntType(32)

Compiled = tuple[Any, Callable[..., Any]] | None


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """A vector that straddles two cache lines is written at half the speed."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    skip = -memory.ctypes.data % 64
    return memory[skip : skip + size].view(dtype).reshape(shape)


class Lanes(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"{dtype}x{count}")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        element = manager.lookup(lanes.dtype).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(element, lanes.count))


def _operation(function: Callable[..., Compiled]) -> Callable[..., Any]:
    """The function takes the types of the arguments, and gives a signature and a code writer."""
    define: Any = intrinsic(prefer_literal=True)
    return define(function)


def _count(count: Any) -> int | None:
    """A number of lanes is a constant, or the length of a tuple if the caller is to choose it."""
    return (
        count.count if isinstance(count, types.UniTuple) else getattr(count, "literal_value", None)
    )


def _is_float(lanes: Lanes) -> bool:
    return isinstance(lanes.dtype, types.Float)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    vector = next(kind for kind in (result, args[-1].type) if isinstance(kind, ir.VectorType))
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


def _lanes_at(builder: Any, places: Sequence[int], first: Any, second: Any = None) -> Any:
    """The lanes at fixed places in one vector, or in two laid end to end."""
    picks = ir.VectorType(_INT32, len(places))(list(places))
    return builder.shuffle_vector(first, first if second is None else second, picks)


def _repeated(builder: Any, scalar: Any, count: int) -> Any:
    empty = ir.VectorType(scalar.type, count)(ir.Undefined)
    return _lanes_at(builder, [0] * count, builder.insert_element(empty, scalar, _INT32(0)))


def _as_lanes(context: Any, builder: Any, value: Any, source: Any, target: Lanes) -> Any:
    vector = context.get_value_type(target)
    if not isinstance(source, Lanes):
        return _repeated(builder, context.cast(builder, value, source, target.dtype), target.count)
    if value.type == vector:
        return value
    wider = getattr(target.dtype, "bitwidth", 1) > getattr(source.dtype, "bitwidth", 1)
    if _is_float(source) and _is_float(target):
        return (builder.fpext if wider else builder.fptrunc)(value, vector)
    if _is_float(source):
        return builder.fptosi(value, vector)
    signed = getattr(source.dtype, "signed", False)
    if _is_float(target):
        return (builder.sitofp if signed else builder.uitofp)(value, vector)
    return ((builder.sext if signed else builder.zext) if wider else builder.trunc)(value, vector)


def _address(context: Any, builder: Any, signature: Any, args: Any, lanes: Lanes) -> Any:
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    return builder.bitcast(builder.gep(data, [index]), context.get_value_type(lanes).as_pointer())


@_operation
def load(_: Any, array: Any, index: Any, count: Any) -> Compiled:
    """`count` elements from a flat index on."""
    if (n := _count(count)) is None or array.layout != "C":
        return None
    lanes = Lanes(types.uint8 if array.dtype == types.boolean else array.dtype, n)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args, lanes), align=1)

    return lanes(array, index, count), emit


@_operation
def store(_: Any, array: Any, index: Any, value: Any) -> Compiled:
    """Write lanes from a flat index on, in the array's type."""
    if array.layout != "C" or not array.mutable:
        return None
    lanes = Lanes(array.dtype, value.count)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        converted = _as_lanes(context, builder, args[2], value, lanes)
        builder.store(converted, _address(context, builder, signature, args, lanes), align=1)

    return types.none(array, index, value), emit


@_operation
def lanes_of(_: Any, value: Any, dtype: Any, count: Any) -> Compiled:
    """A scalar repeated, or lanes converted, as a NumPy type."""
    if (n := _count(count)) is None:
        return None
    lanes = Lanes(dtype.dtype, n)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _as_lanes(context, builder, args[0], value, lanes)

    return lanes(value, dtype, count), emit


@_operation
def where(_: Any, condition: Any, yes: Any, no: Any) -> Compiled:
    lanes = yes if isinstance(yes, Lanes) else no

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.select(
            args[0],
            _as_lanes(context, builder, args[1], yes, lanes),
            _as_lanes(context, builder, args[2], no, lanes),
        )

    return lanes(condition, yes, no), emit


@_operation
def weighted(_: Any, value: Any, weight: Any) -> Compiled:
    """A product. For int16 lanes, which must not be negative, the weight is in 65,536ths."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        weights = _as_lanes(context, builder, args[1], weight, value)
        if value.dtype != types.int16:
            return (builder.fmul if _is_float(value) else builder.mul)(args[0], weights)
        wide = ir.VectorType(_INT32, value.count)
        product = builder.mul(builder.zext(args[0], wide), builder.zext(weights, wide))
        return builder.trunc(builder.lshr(product, wide([16] * value.count)), weights.type)

    return value(value, weight), emit


@_operation
def least(_: Any, value: Any) -> Compiled:
    """The least of signed integer lanes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _call(builder, "vector.reduce.smin", args[0].type.element, args[0])

    return value.dtype(value), emit


@_operation
def bits_of(_: Any, condition: Any) -> Compiled:
    """Up to 64 lanes of a comparison, as a number whose lowest bit is the first lane."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.zext(builder.bitcast(args[0], ir.IntType(condition.count)), ir.IntType(64))

    return types.uint64(condition), emit


@_operation
def lowest_bit(_: Any, bits: Any) -> Compiled:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.cttz(args[0], ir.IntType(1)(0))

    return types.int64(types.uint64), emit


@_operation
def count_bits(_: Any, bits: Any) -> Compiled:
    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return builder.ctpop(args[0])

    return types.int64(types.uint64), emit


def _each_lane(name: str) -> Any:
    def operation(_: Any, value: Any) -> Compiled:
        return value(value), lambda _, builder, __, args: _call(builder, name, args[0].type, *args)

    return _operation(operation)


magnitude, square_root = _each_lane("fabs"), _each_lane("sqrt")


@_operation
def lane_sum(_: Any, value: Any) -> Compiled:
    """The sum of a power of two of float lanes, by halves: the same on every processor."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        lanes, count = args[0], value.count
        while count := count // 2:
            halves = (_lanes_at(builder, range(at, at + count), lanes) for at in (0, count))
            lanes = builder.fadd(*halves)
        return builder.extract_element(lanes, _INT32(0))

    return value.dtype(value), emit


@_operation
def pick(_: Any, table: Any, start: Any, indices: Any) -> Compiled:
    """The float32 at `start + indices` and after them, for 16 int32 lanes that only rise or fall.

    The table needs a vector's length to spare at its end.
    """
    if table.dtype != types.float32 or indices != Lanes(types.int32, 16):
        return None

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = builder.gep(context.make_array(table)(context, builder, args[0]).data, [args[1]])
        features = context.codegen().magic_tuple()[2]
        if "+avx512f" in features:
            pair = _shuffled_pair(builder, data, args[2], "llvm.x86.avx512.permvar.sf.512")
        elif "+avx2" in features:
            halves = (_lanes_at(builder, range(first, first + 8), args[2]) for first in (0, 8))
            pairs = [_shuffled_pair(builder, data, one, "llvm.x86.avx2.permps") for one in halves]
            pair = [_lanes_at(builder, range(16), *parts) for parts in zip(*pairs, strict=True)]
        else:
            pair = _loaded_pair(builder, data, args[2])
        return context.make_tuple(builder, signature.return_type, pair)

    return types.UniTuple(Lanes(table.dtype, indices.count), 2)(table, start, indices), emit


def _loaded_pair(builder: Any, data: Any, indices: Any) -> list[Any]:
    pair = [ir.VectorType(ir.FloatType(), indices.type.count)(ir.Undefined)] * 2
    for lane in map(_INT32, range(indices.type.count)):
        address = builder.gep(data, [builder.extract_element(indices, lane)])
        pair = [
            builder.insert_element(one, builder.load(builder.gep(address, [_INT32(shift)])), lane)
            for shift, one in enumerate(pair)
        ]
    return pair


def _shuffled_pair(builder: Any, data: Any, indices: Any, instruction: str) -> list[Any]:
    """Where the indices span no more than a register, each result is one load and one shuffle.

    LLVM finds the instruction by itself only where the indices have one use.
    """
    count = indices.type.count
    vector = ir.VectorType(ir.FloatType(), count)
    kind = ir.FunctionType(vector, [vector, indices.type])
    shuffle = cgutils.get_or_insert_function(builder.module, kind, instruction)
    ends = [builder.extract_element(indices, _INT32(lane)) for lane in (0, count - 1)]
    ascends = builder.icmp_signed("<", *ends)
    low, high = builder.select(ascends, *ends), builder.select(ascends, *ends[::-1])
    results = [cgutils.alloca_once(builder, vector) for _ in range(2)]
    fits = builder.icmp_signed("<", builder.sub(high, low), _INT32(count))
    with builder.if_else(fits) as (near, far):
        with near:
            within = builder.sub(indices, _repeated(builder, low, count))
            for shift, result in enumerate(results):
                address = builder.gep(data, [builder.add(low, _INT32(shift))])
                window = builder.load(builder.bitcast(address, vector.as_pointer()), align=1)
                builder.store(builder.call(shuffle, [window, within]), result)
        with far:
            for value, result in zip(_loaded_pair(builder, data, indices), results, strict=True):
                builder.store(value, result)
    return [builder.load(one) for one in results]


@_operation
def next_lane(_: Any, value: Any) -> Compiled:
    """Each lane takes the value of the next; the last keeps its own."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        return _lanes_at(builder, [*range(1, value.count), value.count - 1], args[0])

    return value(value), emit


def _define(functions: tuple[Any, ...], on_floats: str, on_integers: str) -> None:
    """Give lanes an operator, from LLVM's instructions for it or from a comparison's sign."""
    compares = not on_floats.isalpha()

    def result_type(_: Any) -> Callable[[Any, Any], Lanes | None]:
        def infer(left: Any, right: Any) -> Lanes | None:
            lanes = left if isinstance(left, Lanes) else right
            if not isinstance(lanes, Lanes):
                return None
            return Lanes(types.boolean, lanes.count) if compares else lanes

        return infer

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lanes = next(kind for kind in signature.args if isinstance(kind, Lanes))
        a, b = (
            _as_lanes(context, builder, value, kind, lanes)
            for value, kind in zip(args, signature.args, strict=True)
        )
        if not compares:
            return getattr(builder, on_floats if _is_float(lanes) else on_integers)(a, b)
        if _is_float(lanes):
            return builder.fcmp_ordered(on_floats, a, b)
        compare = builder.icmp_signed if lanes.dtype.signed else builder.icmp_unsigned
        return compare(on_integers, a, b)

    for function in functions:
        type_callable(function)(result_type)
        for operands in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(function, *operands)(emit)


_define((operator.add, operator.iadd), "fadd", "add")
_define((operator.sub, operator.isub), "fsub", "sub")
_define((operator.mul, operator.imul), "fmul", "mul")
_define((operator.truediv, operator.itruediv), "fdiv", "sdiv")
_define((operator.lt,), "<", "<")
_define((operator.gt,), ">", ">")
_define((operator.ne,), "!=", "!=")
_define((operator.eq,), "==", "==")
