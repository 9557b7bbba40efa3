"""Compile the tree kernels into their cache, on a toy model."""

import lightgbm
import numpy as np

from wagonwatch.core.model.trees.treeshap import TreeShap

if __name__ == "__main__":
    rows = np.random.default_rng(0).normal(size=(256, 2))
    toy = lightgbm.Dataset(rows, rows[:, 0] > 0)
    explainer = TreeShap(lightgbm.train({"objective": "binary", "verbose": -1, "num_threads": 1}, toy, 2))
    for batch in (rows, rows[:1]):
        explainer.log_odds(batch)
        explainer.explain(batch)
