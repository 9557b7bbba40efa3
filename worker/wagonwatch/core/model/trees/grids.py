"""SIMD values for TreeSHAP: a float for each quadrature point and each row.

A grid of several rows is a vector of rows for each point. A grid of one row is one vector of points,
so that a single row fills the lanes too. Both do the same arithmetic in the same order.

In a kernel, a `Grid` has `-` and `*` with another, with `Lanes` and with a float. A `GridPointer` is an
unchecked pointer to grids, with `pointer[i]`, `pointer[i] = grid` and `pointer + i`.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import lower_builtin, models, register_model, type_callable

from wagonwatch.core.model.trees.simd import NARROW, Lanes, emit_muladd, primitive, splat

TABLE_WIDTH = 8  # The points in a row of a table, and in the grid of a single row.

_INT = ir.IntType(32)


class _Shaped(types.Type):
    def __init__(self, points: int, rows: int) -> None:
        self.points = points
        self.rows = rows
        self.vectors = points if rows > 1 else 1
        self.width = rows if rows > 1 else TABLE_WIDTH
        self.layout = ir.ArrayType(ir.VectorType(ir.DoubleType(), self.width), self.vectors)
        super().__init__(f"{type(self).__name__}{self.points}x{rows}")


class Grid(_Shaped):
    """A float for each point and row."""


class GridPointer(_Shaped):
    """Consecutive grids in scratch memory."""


register_model(Grid)(lambda manager, of: models.PrimitiveModel(manager, of, of.layout))
register_model(GridPointer)(lambda manager, of: models.PrimitiveModel(manager, of, of.layout.as_pointer()))


def _vectors(builder: Any, value: Any, grid: Grid) -> list[Any]:
    """The vectors of a grid. `Lanes` are the same at every point, and a float is the same everywhere."""
    if isinstance(value.type, ir.ArrayType):
        return list(cgutils.unpack_tuple(builder, value))
    if isinstance(value.type, ir.VectorType) and grid.rows == 1:
        value = builder.extract_element(value, _INT(0))
    return [splat(builder, value, grid.width)] * grid.vectors


def _pointwise(emit: Callable[..., Any]) -> Callable[..., Any]:
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = [_vectors(builder, each, signature.return_type) for each in args]
        return cgutils.pack_array(builder, [emit(builder, *each) for each in zip(*operands, strict=True)])

    return lower


def _define(operation: Any, kinds: tuple[Any, ...], result: Callable[..., Any], lower: Any) -> None:
    """Give `operation` a meaning where its first operand is of `kinds[0]`."""

    def with_two(first: Any, second: Any) -> Any:
        return result(first) if isinstance(first, kinds[0]) else None

    def with_three(first: Any, second: Any, third: Any) -> Any:
        return with_two(first, second)

    type_callable(operation)(lambda context: with_two if len(kinds) == 2 else with_three)
    lower_builtin(operation, *kinds)(lower)


def _advance(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(args[0], [context.cast(builder, args[1], signature.args[1], types.intp)])


def _places(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    grid = _advance(context, builder, signature, args)
    return [cgutils.gep_inbounds(builder, grid, 0, index) for index in range(signature.args[0].vectors)]


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    places = _places(context, builder, signature, args)
    return cgutils.pack_array(builder, [builder.load(place, align=8) for place in places])


def _store(context: Any, builder: Any, signature: Any, args: Any) -> None:
    for index, place in enumerate(_places(context, builder, signature, args)):
        builder.store(builder.extract_value(args[2], index), place, align=8)


_define(operator.sub, (Grid, types.Any), lambda grid: grid, _pointwise(ir.IRBuilder.fsub))
_define(operator.mul, (Grid, types.Any), lambda grid: grid, _pointwise(ir.IRBuilder.fmul))
_define(operator.add, (GridPointer, types.Integer), lambda at: at, _advance)
_define(operator.getitem, (GridPointer, types.Integer), lambda at: Grid(at.points, at.rows), _load)
_define(operator.setitem, (GridPointer, types.Integer, Grid), lambda at: types.none, _store)


@primitive
def grid_pointer(typing: Any, at: Any, points: Any) -> Any:
    """See the memory from a `LanePointer` on as grids of its rows, and at least so many points.

    `points` is a constant. Each size of grid is compiled apart, so the narrow ones come in fewer sizes.
    """
    fewest = points.literal_value
    sizes = {1: TABLE_WIDTH, NARROW: fewest | 1}
    pointer = GridPointer(sizes.get(at.width, fewest), at.width)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], pointer.layout.as_pointer())

    return pointer(at, points), lower


@primitive
def at_points(typing: Any, like: Any, table: Any, row: Any) -> Any:
    """A row of a table with `TABLE_WIDTH` columns, as a grid that is the same for all of its rows."""
    grid = Grid(like.points, like.rows)

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = context.make_array(table)(context, builder, args[1]).data
        first = builder.gep(data, [builder.mul(args[2], cgutils.intp_t(TABLE_WIDTH))])
        if grid.rows == 1:
            vector = builder.bitcast(first, grid.layout.element.as_pointer())
            return cgutils.pack_array(builder, [builder.load(vector, align=8)])
        floats = [builder.load(builder.gep(first, [_INT(point)])) for point in range(grid.points)]
        return cgutils.pack_array(builder, [splat(builder, each, grid.width) for each in floats])

    return grid(like, table, types.intp), lower


@primitive
def grid_muladd(typing: Any, grid: Any, factor: Any, term: Any) -> Any:
    """`grid * factor + term`, in one instruction where the processor has it."""
    return grid(grid, factor, term), _pointwise(emit_muladd)


@primitive
def sum_of_products(typing: Any, grid: Any, factor: Any) -> Any:
    """Each row's sum of `grid * factor` over the points.

    Both layouts sum the even points, sum the odd ones, and add the two. A point of no weight changes no bit.
    """

    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        left, right = (_vectors(builder, each, grid) for each in args)
        if grid.rows == 1:
            # Each vector is a pair of points, so one running sum holds the even sum and the odd.
            pairs = _products(builder, _split(builder, left[0], 2), _split(builder, right[0], 2))
            return builder.fadd(*_split(builder, pairs, 1))
        even = _products(builder, left[0::2], right[0::2])
        odd = _products(builder, left[1::2], right[1::2])
        return builder.fadd(even, odd)

    return Lanes(grid.rows)(grid, factor), lower


def _products(builder: Any, left: list[Any], right: list[Any]) -> Any:
    """The sum of the products of two lists of vectors, from first to last."""
    total = builder.fmul(left[0], right[0])
    for one, other in zip(left[1:], right[1:], strict=True):
        total = emit_muladd(builder, one, other, total)
    return total


def _split(builder: Any, vector: Any, width: int) -> list[Any]:
    """A vector cut into pieces of `width` lanes."""
    pieces = [list(range(start, start + width)) for start in range(0, vector.type.count, width)]
    return [builder.shuffle_vector(vector, vector, ir.VectorType(_INT, width)(lanes)) for lanes in pieces]
