"""Time the Python API on a data folder and its model. It prints JSON, which `commands.py` lays out."""

import json
import statistics
import sys
import timeit
from pathlib import Path

import lightgbm
import pandas as pd

import wagonwatch


def time_calls(data: Path, model: Path, at: str) -> dict[str, float]:
    """Milliseconds: after one call that pays for imports, the median of three, or one if it is slow."""
    fleet = wagonwatch.explain(data, model, at=at)
    booster = lightgbm.Booster(model_file=model / "lightgbm.txt")
    one, explainer, rows = fleet.wagon_ids[0], wagonwatch.TreeShap(booster), fleet.to_shap().data
    frame = pd.DataFrame(rows, columns=explainer.feature_names)
    calls = {
        "explain(…), the fleet": lambda: wagonwatch.explain(data, model, at=at),
        **{
            f"explain(…), one wagon, {method}": lambda method=method: wagonwatch.explain(
                data, model, wagons=one, at=at, method=method
            )
            for method in ("treeshap", "kernel", "lime")
        },
        "explain(…), one wagon, with changes": lambda: wagonwatch.explain(
            data, model, wagons=one, at=at, changes={"shocks_7d": 3}
        ),
        "to_dict(), every wagon": lambda: [fleet.to_dict(row) for row in range(len(rows))],
        "to_shap()": fleet.to_shap,
        "TreeShap(booster)": lambda: wagonwatch.TreeShap(booster),
        "TreeShap.explain(array)": lambda: explainer.explain(rows),
        "TreeShap.explain(frame)": lambda: explainer.explain(frame),
        "TreeShap.log_odds(array)": lambda: explainer.log_odds(rows),
    }
    return {name: milliseconds(call) for name, call in calls.items()}


def milliseconds(call) -> float:
    timer = timeit.Timer(call, "gc.enable()")
    is_slow = timer.timeit(1) > 1
    return 1000 * statistics.median(timer.repeat(1 if is_slow else 3, 1))


if __name__ == "__main__":
    print(json.dumps(time_calls(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3])))
