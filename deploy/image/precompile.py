"""Fill Numba's cache with the kernels that the commands call, by running them on a small simulated fleet."""

import tempfile
from pathlib import Path

import numpy as np

from wagonwatch.adapters.model_folder import load_model
from wagonwatch.adapters.redis.registry import Deployment
from wagonwatch.cli import main
from wagonwatch.core.model.ebm.model import Ebm, Term
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.warm_up import warm_up

with tempfile.TemporaryDirectory() as folder:
    data, model = Path(folder, "data"), Path(folder, "model")
    for command in (
        ["simulate", data, "--wagons", 150, "--days", 300],
        ["train", data, "--out", model, "--quick"],
        ["score", data, "--model", model, "--at", "2026-01-01", "--out", Path(folder, "scores.csv")],
    ):
        main([str(word) for word in command], standalone_mode=False)
    trained = load_model(model)
    deployment = Deployment.first(trained, 1, 0)
    warm_up(ModelRuntime(trained, deployment.layout, deployment.memos))

Ebm(1, 0.0, [Term((0,), (np.zeros(1),), np.zeros(3))]).explain(np.zeros((1, 1)))
