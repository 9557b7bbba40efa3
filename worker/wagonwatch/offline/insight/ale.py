"""Accumulated local effects (Apley and Zhu), which move each row only as far as its neighbours."""

from dataclasses import dataclass

import numpy as np

from wagonwatch.core.events.batch import Floats, Ints
from wagonwatch.offline.insight.association import ranks
from wagonwatch.offline.insight.dependence import Predict, predict_with, value_grid


@dataclass(frozen=True)
class Axis:
    """A feature's grid, and each row's place on it."""

    column: int
    grid: Floats
    # The row lies between `grid[step]` and `grid[step + 1]`. It is -1 for a row off the grid.
    step: Ints
    # How far along that step, from 0 to 1.
    along: Floats


@dataclass(frozen=True)
class Effect:
    """The effect at each grid value, which averages 0 over the rows, and that of a missing number."""

    effect: Floats
    missing: float


def make_axis(rows: Floats, column: int, points: int = 20, *, categorical: bool = False) -> Axis:
    values = rows[:, column]
    grid = value_grid(values, points, categorical=categorical)
    step = np.full(len(rows), -1)
    along = np.zeros(len(rows))
    if len(grid) < 2:
        return Axis(column, grid, step, along)
    if not categorical:
        inside = (values >= grid[0]) & (values <= grid[-1])
        at = np.maximum(grid.searchsorted(values[inside]) - 1, 0)
        step[inside] = at
        along[inside] = (values[inside] - grid[at]) / np.diff(grid)[at]
        return Axis(column, grid, step, along)
    members = [np.flatnonzero(np.isnan(values) if np.isnan(key) else values == key) for key in grid]
    order = _by_likeness(np.delete(rows, column, axis=1), members)
    for place, own in enumerate(members[n] for n in order):
        # Half of a category's rows step to the neighbour on each side.
        step[own] = np.clip(place - np.arange(len(own)) % 2, 0, len(grid) - 2)
        along[own] = place - step[own]
    return Axis(column, grid[order], step, along)


def ale(predict: Predict, rows: Floats, axis: Axis) -> Effect:
    inside = axis.step >= 0
    if not inside.any():
        effect = np.zeros(len(axis.grid))
        kept = rows[~np.isnan(rows[:, axis.column])]
    else:
        kept = rows[inside]
        step = axis.step[inside]
        along = axis.along[inside]
        low, high = (predict_with(predict, kept, [axis.column], [axis.grid[step + end]]) for end in (0, 1))
        effect = np.append(0, _means(step, high - low, len(axis.grid) - 1).cumsum())
        own = effect[step] * (1 - along) + effect[step + 1] * along
        effect = effect - own.mean()
    if not len(kept) or np.isnan(axis.grid).any() or not np.isnan(rows[:, axis.column]).any():
        return Effect(effect, np.nan)
    # A missing number has no neighbours, so it is measured by blanking the rows that have one.
    blanked = predict_with(predict, kept, [axis.column], [np.full(len(kept), np.nan)])
    return Effect(effect, float((blanked - predict(kept)).mean()))


def pair_ale(predict: Predict, rows: Floats, first: Axis, second: Axis) -> Floats:
    """What two features do together beyond their own effects. NaN where no row comes near."""
    first_steps = len(first.grid) - 1
    second_steps = len(second.grid) - 1
    shape = len(first.grid), len(second.grid)
    inside = (first.step >= 0) & (second.step >= 0)
    if not inside.any():
        return np.full(shape, np.nan)
    kept = rows[inside]
    i = first.step[inside]
    k = second.step[inside]
    u = first.along[inside]
    v = second.along[inside]
    corners = ((0, 0), (0, 1), (1, 0), (1, 1))
    mixed = np.zeros(len(kept))
    for a, b in corners:
        moved = [first.grid[i + a], second.grid[k + b]]
        mixed += (-1) ** (a + b) * predict_with(predict, kept, [first.column, second.column], moved)
    cells = _means(i * second_steps + k, mixed, first_steps * second_steps)
    surface = np.zeros(shape)
    surface[1:, 1:] = cells.reshape(first_steps, -1).cumsum(axis=0).cumsum(axis=1)
    # Summing up has given the surface an effect of each feature alone, which is taken out again.
    down = np.diff(surface, axis=0)
    across = np.diff(surface, axis=1)
    surface[1:] -= _means(i, down[i, k] * (1 - v) + down[i, k + 1] * v, first_steps).cumsum()[:, None]
    surface[:, 1:] -= _means(k, across[i, k] * (1 - u) + across[i + 1, k] * u, second_steps).cumsum()
    weights = np.zeros(shape)
    for a, b in corners:
        np.add.at(weights, (i + a, k + b), (u if a else 1 - u) * (v if b else 1 - v))
    return np.where(weights > 0, surface - np.average(surface, weights=weights), np.nan)


def _means(groups: Ints, values: Floats, count: int) -> Floats:
    return np.bincount(groups, values, count) / np.maximum(np.bincount(groups, minlength=count), 1)


def _by_likeness(others: Floats, members: list[Ints]) -> Ints:
    """Categories have no order, so those whose other features are alike become neighbours."""
    if not others.size:
        return np.arange(len(members))
    places = np.nan_to_num(ranks(others))
    centres = np.array([places[own].mean(axis=0) for own in members])
    # The categories' positions along the first principal component of their centres.
    line = np.linalg.svd(centres - centres.mean(axis=0), full_matrices=False).U[:, 0]
    return np.argsort(line if line[0] <= 0 else -line, kind="stable")
