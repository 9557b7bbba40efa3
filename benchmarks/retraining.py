"""Does `retrain` replace a model when the fleet changes, and only then? On simulated fleets.

python benchmarks/retraining.py [--wagons N] [--seeds S ...]

The live model is trained up to the day on which one fleet's wear changes and its twin's does not. Both
are retrained nine months later.
"""

import argparse
import tempfile
from datetime import datetime
from pathlib import Path

from wagonwatch.adapters.files.data_folder import open_data
from wagonwatch.adapters.model_folder import open_model
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.adapters.shares.timelines import to_timelines
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import parse_time
from wagonwatch.local.simulator import write_simulation
from wagonwatch.offline.retrain.result import Retraining
from wagonwatch.offline.retrain.run import retrain
from wagonwatch.offline.training.pipeline import train

DAYS = 540
CHANGE = "2025-04-01"


def live_model(data: Path) -> RiskModel:
    fleet, text, history = open_data(data)
    return open_model(
        train(fleet, text, to_timelines(history, fleet), parse_time(CHANGE), quick=True), "memory"
    )


def cell(result: Retraining) -> str:
    if result.judgement is None:
        return result.verdict.outcome
    cost = result.judgement.measures["cost"]
    assert cost.live
    assert cost.difference
    recent = "" if result.judgement.learnt_from is None else ", from the recent past"
    return f"{result.verdict.outcome}, {cost.difference.value / cost.live.value:+.1%}{recent}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wagons", type=int, default=400)
    parser.add_argument("--seeds", type=int, nargs="+", default=[2, 3, 4, 5, 6, 7])
    options = parser.parse_args()
    for seed in options.seeds:
        with tempfile.TemporaryDirectory() as scratch, Runner(1) as runner:
            steady, changing, out = (Path(scratch, name) for name in ("steady", "changing", "model"))
            write_simulation(steady, options.wagons, DAYS, seed)
            write_simulation(changing, options.wagons, DAYS, seed, wear_change=datetime.fromisoformat(CHANGE))
            live = live_model(steady)
            cells = [cell(retrain(data, runner, out, live, quick=True)) for data in (steady, changing)]
        print(f"| {seed} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
