"""What callers pass as rows, turned into the one layout that the kernels are compiled for."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wagonwatch.core.model.trees.forest import Forest

_FLOAT64 = np.dtype(np.float64)


def as_rows(data: Any, forest: Forest) -> NDArray[np.float64]:
    rows = data if type(data) is np.ndarray else _as_array(data, forest)
    ready = rows.dtype == _FLOAT64 and rows.flags.carray
    if not ready and rows.dtype.kind not in "fiub":
        raise ValueError(f"Rows must hold real numbers, with NaN for a missing value, not {rows.dtype}.")
    features = len(forest.feature_names)
    if rows.ndim != 2 or rows.shape[1] != features:
        hint = " For one row, pass [row]." if rows.shape == (features,) else ""
        raise ValueError(f"Expected an array of shape (rows, {features}), not {rows.shape}.{hint}")
    return rows if ready else np.array(rows, np.float64, order="C")


def _as_array(data: Any, forest: Forest) -> NDArray[Any]:
    pandas = sys.modules.get("pandas")
    if pandas and isinstance(data, pandas.DataFrame):
        return _from_frame(data, forest)
    if isinstance(data, np.ma.MaskedArray) and data.dtype.kind in "fiub":
        return np.where(np.ma.getmaskarray(data), np.nan, data.data)
    if isinstance(data, np.ndarray | list | tuple):
        try:
            return np.asarray(data)
        except ValueError:
            raise ValueError(f"Every row must have {len(forest.feature_names)} numbers.") from None
    raise ValueError(
        f"Expected a NumPy array or a pandas DataFrame, not {type(data).__name__}. "
        "Pass an array with its columns in the order of feature_names."
    )


def _from_frame(frame: Any, forest: Forest) -> NDArray[np.float64]:
    expected = list(forest.feature_names)
    names = [str(name).replace(" ", "_") for name in frame.columns]  # As LightGBM stores them.
    unnamed = expected == [f"Column_{index}" for index in range(len(expected))]
    if names != expected and not (unnamed and set(names).isdisjoint(expected)):
        raise ValueError(
            f"The frame's columns must be the model's features, in order: {expected}, not {names}."
        )
    series = [column for _, column in frame.items()]
    coded = [index for index, column in enumerate(series) if column.dtype.name == "category"]
    if len(coded) != len(forest.pandas_categories):
        raise ValueError(
            f"The model was trained on {len(forest.pandas_categories)} pandas category columns, but the "
            f"frame has {len(coded)}. Use the dtypes of training, or pass an array of its codes."
        )
    categories = dict(zip(coded, forest.pandas_categories, strict=True))
    rows = np.empty(frame.shape)
    for index, column in enumerate(series):
        if index in categories:
            codes = column.cat.set_categories(categories[index]).cat.codes.to_numpy()
            rows[:, index] = np.where(codes < 0, np.nan, codes)
        elif column.dtype.kind in "fiub":
            rows[:, index] = column.to_numpy(np.float64, na_value=np.nan)
        else:
            raise ValueError(
                f"Column '{column.name}' holds {column.dtype}, not numbers or a pandas category."
            )
    return rows
