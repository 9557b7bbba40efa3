"""A history that is mostly left unscored leaves what alerts read just as scoring every event does."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest

from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.core.engine import Engine
from wagonwatch.core.lead_in import LeadIn
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state import record as rec
from wagonwatch.core.units.foresight import foresee
from wagonwatch.local.simulator import simulate

WAGONS = 60
REFERENCE = ["serial", "clock", "reference_at", "reference_serial", "reference_log_odds"]


def with_troubles(history):
    """Each trouble strikes every sixth wagon, from a day of its own on. Two feeds change their unit."""
    number = pl.col("wagon_id").rank("dense")
    days_left = (pl.col("time").max() - pl.col("time")).dt.total_days()

    def strikes(sixth):
        return (number % 6 == sixth) & (days_left < number * 1.5)

    heat = pl.when(strikes(1)).then(-999.0).when(strikes(2) & (days_left % 9 == 0)).then(400.0)
    to_kelvin = pl.when(days_left.is_between(45, 120)).then(273.15).otherwise(0)
    telemetry = history.telemetry.with_columns(
        bearing_temp_c=heat.otherwise(pl.col("bearing_temp_c") + to_kelvin),
        wheel_impact_kn=pl.col("wheel_impact_kn") * pl.when(days_left < 30).then(1000).otherwise(1),
        brake_pressure_bar=pl.when(~strikes(3)).then("brake_pressure_bar"),
    ).remove(strikes(4) & (days_left > 4))
    # A depot that training never saw.
    moved = history.wagons.gather_every(7).with_columns(
        depot=pl.lit("Nowhere"), time=history.telemetry["time"].median()
    )
    wagons = pl.concat([history.wagons, moved], how="vertical_relaxed")
    return replace(history, wagons=wagons, telemetry=telemetry)


def lead_in(engine, events):
    findings = [own.finding for own in foresee(engine.runtime.scoring, events)]
    return LeadIn(engine, events, findings).run(lambda _done: None)


def what_alerts_read(engine):
    found = {}
    for slot, wagon_id in enumerate(engine.states.wagon_ids):
        record = engine.states[slot]
        head = rec.read_head(record)
        memory = rec.read_rows(record, rec.MEMORY, rec.MEMO)
        found[wagon_id] = (slot, memory.tobytes(), [head[name].tolist() for name in REFERENCE])
    return found


@pytest.fixture(scope="module")
def runtime(simulated):
    return ModelRuntime(simulated.load())


@pytest.fixture(scope="module")
def events(runtime):
    history = simulate(WAGONS, 200, seed=11, late=0.1, repeated=0.05).history
    return encode_history(with_troubles(history), runtime.model.fleet)


@pytest.mark.parametrize("share", [0, 0.002, 0.1, 0.55, 0.6, 0.8, 0.87, 0.9, 0.97, 1])
def test_records_and_outcomes_are_those_of_scoring_every_event(runtime, events, share):
    events = events.take(slice(round(share * len(events))))
    plain = Engine(runtime)
    plain.alerts_suspended = True
    outcomes = plain.process(events)
    assert len(plain.units) == (share > 0.5) + (share > 0.87)
    quick = Engine(runtime)
    assert np.array_equal(lead_in(quick, events), outcomes)
    assert quick.units == plain.units
    assert what_alerts_read(quick) == what_alerts_read(plain)


def test_most_events_of_a_sound_fleet_are_not_scored(runtime, monkeypatch):
    events = encode_history(simulate(WAGONS, 400, seed=11).history, runtime.model.fleet)
    score = runtime.scoring.score
    scored = []

    def counting(records, steps, *rest):
        scored.append(len(steps))
        return score(records, steps, *rest)

    monkeypatch.setattr(runtime.scoring, "score", counting)
    lead_in(Engine(runtime), events)
    assert 0 < sum(scored) < len(events) / 4
