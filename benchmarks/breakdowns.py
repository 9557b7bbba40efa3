"""Does any alert of a replay last no time, or come while its wagon is down? For a fleet with no distances.

python benchmarks/breakdowns.py DATA MODEL MESSAGES

MESSAGES is the file that `wagonwatch replay` wrote. The wagons' states are worked out from the data alone.
"""

import argparse
from datetime import timedelta
from pathlib import Path

import orjson
import polars as pl

from wagonwatch.adapters.model_folder import load_model


def read_steps(messages: Path) -> pl.DataFrame:
    rows = [
        (message["data"]["alert_id"], message["subject"], message["time"], message["type"].rpartition(".")[2])
        for message in map(orjson.loads, messages.read_bytes().splitlines())
    ]
    steps = pl.DataFrame(rows, ["alert_id", "wagon_id", "time", "step"], orient="row")
    return steps.with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))


def raised_while_down(raised: pl.DataFrame, work: pl.DataFrame, down_days: float) -> int:
    """Those within `down_days` of a failure that no repair or preventive work has followed."""
    for name, kinds in (("failed", ["failure"]), ("mended", ["repair", "preventive"])):
        own = work.filter(pl.col("kind").is_in(kinds)).select("wagon_id", "time", pl.col("time").alias(name))
        raised = raised.sort("time").join_asof(
            own.sort("time"), on="time", by="wagon_id", check_sortedness=False
        )
    is_recent = pl.col("time") - pl.col("failed") < timedelta(days=down_days)
    is_unmended = (pl.col("mended") < pl.col("failed")).fill_null(True)
    return raised.filter(is_recent & is_unmended | (pl.col("time") == pl.col("failed"))).height


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("data", "model", "messages"):
        parser.add_argument(argument, type=Path)
    given = parser.parse_args()
    steps = read_steps(given.messages)
    raised = steps.filter(step="raised")
    instant = raised.join(steps.filter(step="resolved"), on=["alert_id", "time"])
    work = pl.read_csv(given.data / "maintenance.csv", infer_schema=False)
    work = work.with_columns(pl.col("time").str.to_datetime(time_zone="UTC"))
    down_days = load_model(given.model).card.down_days
    print(f"Alerts raised: {raised.height:,}. Of those, {instant.height} lasted no time.")
    print(f"{raised_while_down(raised, work, down_days)} came while down, for {down_days:g} days at most.")
