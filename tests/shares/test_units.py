"""Across a change of unit, a replay gives the alerts of one engine that scores every event in turn."""

import json
from functools import cache

import numpy as np
import polars as pl
import pytest

from tests.shares.cutting import in_shares
from tests.training.fleets import run
from wagonwatch.adapters.files import read_history
from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.adapters.model_folder import load_model
from wagonwatch.adapters.shares.runner import Runner
from wagonwatch.core.engine import Engine
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import DAY, FOREVER, NEVER, parse_time
from wagonwatch.local.simulator import write_simulation
from wagonwatch.offline.backtest.scores import run_lifecycle, score_history
from wagonwatch.offline.replay import write_replay

CHANGE = "2025-12-05T09"
BEFORE = "2025-11-28"
AFTER = ["2025-12-07", "2025-12-12"]
ONE_SHARE = 10**6
END = "2025-12-24"
HEAT = pl.col("bearing_temp_c")
IMPACT = pl.col("wheel_impact_kn")
TIME = pl.col("time")
IS_CHANGED = TIME >= CHANGE
IS_SUPPLIERS = pl.col("wagon_id").rank("dense") % 6 == 0


def in_fahrenheit(when):
    return pl.when(when).then(HEAT * 1.8 + 32).otherwise(HEAT).alias("bearing_temp_c")


CHANGES = {
    "fleet": lambda rows: rows.with_columns(in_fahrenheit(IS_CHANGED)),
    # Too few wagons for most shares to tell. Their later alerts look back to before the change was proved.
    "supplier": lambda rows: rows.with_columns(
        in_fahrenheit(IS_CHANGED & IS_SUPPLIERS),
        wheel_impact_kn=IMPACT + pl.when(IS_SUPPLIERS & (TIME >= "2025-12-10")).then(200).otherwise(0),
    ),
    "two feeds, one mended": lambda rows: rows.with_columns(
        in_fahrenheit(TIME.is_between(pl.lit("2025-11-20"), pl.lit(CHANGE))),
        wheel_impact_kn=IMPACT * pl.when(IS_CHANGED).then(1000).otherwise(1),
    ),
    # Reports share their moment with each other and with a tick, and the file has them in no order.
    "dates only": lambda rows: (
        CHANGES["fleet"](rows)
        .with_columns(time=TIME.str.head(10) + "T00:00:00Z", recorded_at=None)
        .unique(["wagon_id", "time"], keep="first", maintain_order=True)
        .sample(fraction=1, shuffle=True, seed=1)
    ),
}


@pytest.fixture(scope="module", params=CHANGES)
def changed(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("changed")
    write_simulation(folder, wagons=60, days=150, seed=3, late=0.1, repeated=0.05)
    rows = pl.read_csv(folder / "telemetry.csv", infer_schema=False)
    rows = rows.with_columns(HEAT.cast(pl.Float64), IMPACT.cast(pl.Float64))
    CHANGES[request.param](rows).write_csv(folder / "telemetry.csv")
    return folder


@pytest.fixture(scope="module")
def expected(simulated, changed):
    return cache(lambda start: of_one_engine(simulated.load(), changed, start))


def as_sent(model, folder):
    """The events in the order in which `send` sends them."""
    events = encode_history(read_history(folder, model.fleet), model.fleet)
    return events.take(np.lexsort([events.rows[name] for name in ("wagon", "stream", "known")]))


def of_one_engine(model, folder, start):
    events = as_sent(model, folder)
    known = events.rows["known"]
    engine = Engine(ModelRuntime(model))
    now = NEVER
    for tick in range(parse_time(start), parse_time(END) + 1, DAY):
        engine.alerts_suspended = now == NEVER
        engine.process(events.take((known <= tick) & ((known > now) | (now == NEVER))), now)
        engine.alerts_suspended = False
        engine.rescore(np.arange(len(engine.states)), tick)
        now = tick
    assert engine.units
    messages = sorted(engine.take().messages, key=lambda own: (own.alert_state.as_of, own.wagon_id))
    assert messages
    return [json.loads(message.body) for message in messages]


def replayed(data, model, out, start, share_rows, processes=1):
    with in_shares(share_rows), Runner(processes) as runner:
        write_replay(data, runner, model, out, start, END, None)
    return list(map(json.loads, out.read_bytes().splitlines()))


@pytest.mark.parametrize("start", [BEFORE, *AFTER])
@pytest.mark.parametrize("share_rows", [ONE_SHARE, 800])
def test_a_replay_gives_the_alerts_of_one_engine(simulated, changed, expected, tmp_path, start, share_rows):
    assert replayed(changed, simulated.model, tmp_path / "out", start, share_rows) == expected(start)


@pytest.mark.parametrize("changed", ["fleet"], indirect=True)
def test_so_do_several_processes_with_a_model_that_knows_the_change(changed, tmp_path):
    folder = tmp_path / "model"
    run("train", changed, "--kind", "rules", "--out", folder)
    model = load_model(folder)
    assert model.card.units
    found = replayed(changed, folder, tmp_path / "out", "2025-09-01", 2000, processes=2)
    assert found == of_one_engine(model, changed, "2025-09-01")


def test_a_backtest_raises_and_withdraws_the_alerts_of_one_engine(simulated, changed, expected):
    spans = {}
    for data in (message["data"] for message in expected(BEFORE)):
        ended = parse_time(data["as_of"]) if data["resolution"] else FOREVER
        spans[data["alert_id"]] = (data["wagon_id"], parse_time(data["raised_at"]), ended)
    model = simulated.load()
    events = as_sent(model, changed)
    thresholds = model.card.thresholds
    scores = score_history(model, events, parse_time(BEFORE), parse_time(END), [thresholds])
    alerts = run_lifecycle(model, scores, "together", thresholds).rows()
    found = [(events.wagon_ids[wagon], raised, ended) for wagon, raised, ended, _ in alerts]
    assert sorted(found) == sorted(spans.values())


def test_a_backtest_gives_the_same_figures_however_it_is_cut(simulated, changed, tmp_path):
    def figures():
        options = ("--from", BEFORE, "--no-plot", "--out", tmp_path / "out", "--processes", 1)
        run("backtest", changed, "--model", simulated.model, *options)
        return json.loads((tmp_path / "out").read_text())

    one = figures()
    with in_shares(2000):
        assert figures() == one
