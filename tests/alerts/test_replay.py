"""Whole histories through the engine, on a trained model."""

import json
from dataclasses import replace
from datetime import UTC, datetime
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.harness import wagonwatch
from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.adapters.shares.timelines import to_timeline
from wagonwatch.core.config.fleet import Quality
from wagonwatch.core.engine import Engine
from wagonwatch.core.features.snapshots import take_snapshots
from wagonwatch.core.model.feeds import feed_census
from wagonwatch.core.model.outages import is_feed_outage
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import DAY, parse_time
from wagonwatch.local.simulator import simulate
from wagonwatch.offline.replay import replay
from wagonwatch_schemas.alerts import Alert


@pytest.fixture(scope="module")
def runtime(simulated):
    return ModelRuntime(simulated.load())


@pytest.fixture(scope="module")
def few_wagons(runtime):
    """Eight wagons' events, flaws included, and the messages that they give one at a time."""
    history = simulate(8, 200, seed=5, late=0.1, repeated=0.05).history
    events = encode_history(history, runtime.model.fleet)
    expected = in_batches(runtime, events, range(len(events)))
    assert len(expected) > 10
    return events, expected


def in_batches(runtime, events, cuts):
    engine, edges = Engine(runtime), sorted({0, *cuts, len(events)})
    for start, end in pairwise(edges):
        engine.process(events.take(slice(start, end)))
    return [message.body for message in engine.take().messages]


@settings(max_examples=40)
@given(st.data())
def test_any_cutting_into_batches_gives_the_same_alerts(runtime, few_wagons, data):
    events, expected = few_wagons
    assert (
        in_batches(runtime, events, data.draw(st.lists(st.integers(0, len(events)), max_size=60))) == expected
    )


def test_two_replays_are_byte_identical_and_every_message_adds_up(simulated, tmp_path):
    for name in "ab":
        wagonwatch(
            "replay",
            simulated.data,
            "--model",
            simulated.model,
            "--out",
            tmp_path / name,
            "--from",
            "2025-10-01",
        )
    lines = (tmp_path / "a").read_bytes().splitlines()
    assert lines == (tmp_path / "b").read_bytes().splitlines()
    alerts = [Alert.model_validate_json(line) for line in lines]
    assert len({alert.id for alert in alerts}) == len(alerts) > 100
    assert min(alert.time for alert in alerts) == datetime(2025, 10, 1, tzinfo=UTC)
    for data in (alert.data for alert in alerts):
        log_odds = np.log(data.risk / (1 - data.risk))
        assert data.base_log_odds + sum(reason.contribution for reason in data.reasons) == pytest.approx(
            log_odds
        )
        assert 100 * data.base_risk + sum(reason.points for reason in data.reasons) == pytest.approx(
            100 * data.risk
        )
        if data.reference:
            assert sum(move.change for move in data.why_now) == pytest.approx(
                log_odds - data.reference.log_odds
            )


def after_the_cut(model, timeline, cut):
    """The engine and each move of an alert, over a month in which no telemetry arrives."""
    engine = Engine(ModelRuntime(model))
    outputs = list(replay(engine, timeline.events, cut - 3 * DAY, cut + 30 * DAY))
    messages = [json.loads(message.body) for output in outputs for message in output.messages]
    return engine, [m for m in messages if parse_time(m["time"]) > cut and not m["type"].endswith("updated")]


def moved_by_the_cut(model, timeline, cut, messages):
    """Those that would not have been sent, had the sensors gone on showing what they last showed."""
    fed = [j for j, feature in enumerate(model.fleet.features.values()) if feature.feed]
    rows = take_snapshots(model.fleet, timeline, range(cut, cut + 31 * DAY, DAY))
    row_of = {
        (rows.wagon_ids[w], at): i for i, (w, at) in enumerate(zip(rows.wagon, rows.as_of, strict=True))
    }
    limits, unfounded = model.card.thresholds, []
    for message in messages:
        values = rows.values[row_of[message["subject"], parse_time(message["time"])]].copy()
        values[fed] = rows.values[row_of[message["subject"], cut]][fed]
        risk = model.risk(values[None])[0]
        if risk < limits.raise_at if message["type"].endswith("raised") else risk >= limits.clear_at:
            unfounded.append(message)
    return unfounded


def test_cutting_the_feed_of_the_whole_fleet_moves_no_alert_by_itself(simulated):
    model, cut = simulated.load(), parse_time("2025-12-01")
    history = simulate(1500, 100, seed=3).history
    sensed = history.telemetry.filter(pl.col("odometer_km").is_not_null())
    timeline = to_timeline(replace(history, telemetry=sensed), model.fleet).until(cut)

    engine, messages = after_the_cut(model, timeline, cut)
    assert messages, "time still passes, and the good inputs still raise alerts"
    assert moved_by_the_cut(model, timeline, cut, messages) == []
    census = feed_census(engine.runtime.scoring, engine.states, cut + 30 * DAY)
    assert {feed for feed, counts in census.items() if is_feed_outage(*counts)} == {
        *history.readings,
        "distance",
    }

    model.fleet = model.fleet.model_copy(update={"quality": Quality(hold_bad_inputs=False)})
    assert len(moved_by_the_cut(model, timeline, cut, after_the_cut(model, timeline, cut)[1])) > 10
