"""SIMD values for the tree kernels: one row of a batch in each lane.

Numba's auto-vectoriser keeps no value in registers from one loop to the next, so the tree kernels name
their vectors. These are LLVM's portable vector types; nothing here belongs to one instruction set. Lanes
never mix and nothing is reassociated, so a lane's result depends neither on the width nor on its neighbours.

In a kernel, `Lanes` have `+ - * <= >` with each other and with floats. A `LanePointer` is an unchecked
pointer to `Lanes`, with `pointer[i]`, `pointer[i] = value` and `pointer + i`.
"""

import operator
from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = (
    codegen.get_host_cpu_features() if numba.config.CPU_FEATURES is None else numba.config.CPU_FEATURES
)
NARROW = 8 if "+avx512f" in _FEATURES else 4
MEDIUM = 2 * NARROW
WIDE = 4 * NARROW  # Four registers hide the latency of a multiply-add, and leave enough for the rest.
ALIGNMENT = 8  # A cache line, in floats. Scratch memory needs this much to spare.
BITSET_COLUMNS = 3

_DOUBLE, _INT = ir.DoubleType(), ir.IntType(32)


class _Vector(types.Type):
    def __init__(self, width: int) -> None:
        self.width = width
        super().__init__(f"{type(self).__name__}{width}")


class Lanes(_Vector):
    """A float for each row."""


class Mask(_Vector):
    """A truth value for each row."""


class LanePointer(_Vector):
    """Consecutive `Lanes` in scratch memory."""


def _represent(kind: type, llvm_type: Callable[[int], Any]) -> None:
    register_model(kind)(lambda manager, of: models.PrimitiveModel(manager, of, llvm_type(of.width)))


_represent(Lanes, lambda width: ir.VectorType(_DOUBLE, width))
_represent(Mask, lambda width: ir.VectorType(ir.IntType(1), width))
_represent(LanePointer, lambda width: ir.VectorType(_DOUBLE, width).as_pointer())


def splat(builder: Any, value: Any, width: int) -> Any:
    """A vector as it is, or a number in every lane."""
    if isinstance(value.type, ir.VectorType):
        return value
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, _INT(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_INT, width), None))


def _lanewise(operation: Any, result: type, emit: Callable[..., Any]) -> None:
    def typer(a: Any, b: Any) -> Any:
        return result(a.width) if isinstance(a, Lanes) and b in (a, types.float64) else None

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, args[0], splat(builder, args[1], signature.args[0].width))

    type_callable(operation)(lambda context: typer)
    lower_builtin(operation, Lanes, types.Any)(lower)


_lanewise(operator.add, Lanes, lambda builder, a, b: builder.fadd(a, b))
_lanewise(operator.sub, Lanes, lambda builder, a, b: builder.fsub(a, b))
_lanewise(operator.mul, Lanes, lambda builder, a, b: builder.fmul(a, b))
_lanewise(operator.le, Mask, lambda builder, a, b: builder.fcmp_ordered("<=", a, b))
_lanewise(operator.gt, Mask, lambda builder, a, b: builder.fcmp_ordered(">", a, b))


def _on_pointer(operation: Any, typer: Callable[..., Any], emit: Callable[..., Any], *more: Any) -> None:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        index = context.cast(builder, args[1], signature.args[1], types.intp)
        values = [splat(builder, value, signature.args[0].width) for value in args[2:]]
        return emit(builder, builder.gep(args[0], [index]), *values)

    type_callable(operation)(lambda context: typer)
    lower_builtin(operation, LanePointer, types.Integer, *more)(lower)


_on_pointer(
    operator.add, lambda at, i: at if isinstance(at, LanePointer) else None, lambda builder, place: place
)
_on_pointer(
    operator.getitem,
    lambda at, i: Lanes(at.width) if isinstance(at, LanePointer) else None,
    lambda builder, place: builder.load(place, align=8),
)
_on_pointer(
    operator.setitem,
    lambda at, i, value: types.none if isinstance(at, LanePointer) else None,
    lambda builder, place, value: builder.store(value, place, align=8),
    types.Any,
)


def primitive(define: Callable[..., Any]) -> Callable[..., Any]:
    compiled: Callable[..., Any] = intrinsic(prefer_literal=True)(define)
    return compiled


@primitive
def lane_pointer(typing: Any, scratch: Any, width: Any) -> Any:
    """See a float array, from its first whole cache line on, as `Lanes` of a constant width."""

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(scratch)(context, builder, args[0]).data
        address = builder.ptrtoint(data, cgutils.intp_t)
        gap = builder.and_(builder.neg(address), address.type(8 * ALIGNMENT - 1))
        return cgutils.pointer_add(builder, data, gap, context.get_value_type(signature.return_type))

    return LanePointer(width.literal_value)(scratch, width), lower


@primitive
def align_stack(typing: Any) -> Any:
    """Start the calling function's stack frame on a cache line.

    LLVM does not do so for the registers that it spills, and a vector that straddles two lines is slow.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> None:
        slot = cgutils.alloca_once(builder, _INT)
        slot.align = 8 * ALIGNMENT
        # An empty piece of assembly that takes the address keeps the slot from being optimised away.
        builder.asm(ir.FunctionType(ir.VoidType(), [slot.type]), "", "r", [slot], side_effect=True)

    return types.none(), lower


@primitive
def width_of(typing: Any, at: Any) -> Any:
    return types.intp(at), lambda context, builder, signature, args: cgutils.intp_t(at.width)


def _as_pointer(at: Any, element: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(signature.return_type))

    return numba.types.CPointer(element)(at), lower


@primitive
def floats(typing: Any, at: Any) -> Any:
    """The lanes from `at[0]` on, to read or write one by one."""
    return _as_pointer(at, types.float64)


@primitive
def integers(typing: Any, at: Any) -> Any:
    """The same memory, to hold an integer in each lane."""
    return _as_pointer(at, types.int64)


@primitive
def zeros(typing: Any, like: Any) -> Any:
    value = ir.Constant(ir.VectorType(_DOUBLE, like.width), None)
    return Lanes(like.width)(like), lambda context, builder, signature, args: value


def emit_muladd(builder: Any, a: Any, b: Any, c: Any) -> Any:
    shape = ir.FunctionType(a.type, [a.type] * 3)
    function = cgutils.get_or_insert_function(builder.module, shape, f"llvm.fmuladd.v{a.type.count}f64")
    return builder.call(function, [a, b, c])


@primitive
def muladd(typing: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, in one instruction where the processor has it."""
    return a(a, b, c), lambda context, builder, signature, args: emit_muladd(builder, *args)


@primitive
def where(typing: Any, mask: Any, a: Any, b: Any) -> Any:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.select(*(splat(builder, each, mask.width) for each in args))

    return Lanes(mask.width)(mask, a, b), lower


@primitive
def first_lane(typing: Any, mask: Any) -> Any:
    return types.boolean(mask), lambda context, builder, _, args: builder.extract_element(args[0], _INT(0))


@primitive
def outside_set(typing: Any, codes: Any, bitsets: Any, start: Any) -> Any:
    """0 for each code that is in the bit set that begins at row `start` of `bitsets`, and 1 for the others.

    A row holds the lowest of 32 codes, their bits, and whether the set goes on in the next row. Given a count
    of rows instead, LLVM would unroll the loop, which costs more than it saves for so few.
    """
    width = codes.width

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = context.make_array(bitsets)(context, builder, args[1]).data
        whole = builder.fptosi(args[0], ir.VectorType(_INT, width))
        none = ir.Constant(whole.type, None)
        hits = cgutils.alloca_once_value(builder, none)
        first_row = builder.gep(table, [builder.mul(args[2], cgutils.intp_t(BITSET_COLUMNS))])
        place = cgutils.alloca_once_value(builder, first_row)
        loop = builder.append_basic_block("bitset_row")
        done = builder.append_basic_block("bitset_done")
        builder.branch(loop)

        builder.position_at_end(loop)
        row = builder.load(place)
        lowest, bits, goes_on = (builder.load(builder.gep(row, [_INT(i)])) for i in range(BITSET_COLUMNS))
        bit = builder.sub(whole, splat(builder, lowest, width))
        inside = builder.icmp_unsigned("<", bit, splat(builder, _INT(32), width))
        found = builder.select(inside, builder.lshr(splat(builder, bits, width), bit), none)
        builder.store(builder.or_(builder.load(hits), found), hits)
        builder.store(builder.gep(row, [_INT(BITSET_COLUMNS)]), place)
        builder.cbranch(cgutils.is_not_null(builder, goes_on), loop, done)

        builder.position_at_end(done)
        outside = builder.and_(builder.not_(builder.load(hits)), splat(builder, _INT(1), width))
        return builder.sitofp(outside, args[0].type)

    return codes(codes, bitsets, types.intp), lower
