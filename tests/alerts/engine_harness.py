"""One engine on a model simple enough to work out by hand, driven as a timeline."""

import json
import math
from collections import namedtuple
from datetime import UTC, datetime, timedelta

import numpy as np

from wagonwatch.core.config.fleet import parse_fleet
from wagonwatch.core.engine import Engine
from wagonwatch.core.model.card import FeedProfile, InputProfile, ModelCard, Thresholds
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.times import NEVER, to_micros
from wagonwatch.stream.input.decode import Decoder
from wagonwatch_schemas.alerts import Alert
from wagonwatch_schemas.control import CONTROL

START = datetime(2024, 1, 1, tzinfo=UTC)
REAL_NOW = to_micros(datetime(2026, 1, 1, tzinfo=UTC))
Record = namedtuple("Record", "value key offset timestamp headers", defaults=(None, 0, 0, ()))

FLEET = """
[features.heat]
type = "last"
reading = "heat"
label = { en = "bearing temperature", fr = "température de boîte" }
unit = "°C"
group = "bearing"

[features.shocks]
type = "max"
reading = "shocks"
days = 7

[features.days_since_last_interv]
type = "days_since"
kind = ["preventive", "repair"]
label = { en = "days since the last intervention", fr = "jours depuis la dernière intervention" }

[features.km_since_brakes]
type = "km_since"
kind = ["repair"]
component = ["brake"]
group = "brake"

[features.depot]
type = "attribute"
attribute = "depot"
categorical = true

[work_orders.bearing]
component = "bearing"
cost = 1000
renews = ["heat"]
label = { en = "replace the bearings", fr = "remplacer les roulements" }

[work_orders.brake]
component = "brake"
cost = 300
"""
INPUTS = {
    "heat": InputProfile(missing_share=0.5, low=-6, median=-3, high=6),
    "shocks": InputProfile(missing_share=0.5, low=0, median=0, high=10),
    "days_since_last_interv": InputProfile(missing_share=0, low=0, median=95, high=400),
    "km_since_brakes": InputProfile(missing_share=0.1, low=0, median=1000, high=100_000),
    "depot": InputProfile(missing_share=0.1, categories=["North", "South"], commonest="North"),
}
FEEDS = {
    "heat": FeedProfile(stale_days=30, low=-6, high=6),
    "shocks": FeedProfile(stale_days=2, low=0, high=10),
}


def logit(risk):
    return math.log(risk / (1 - risk))


def day(number):
    return START + timedelta(days=number)


class Linear:
    """Log-odds as a weighted sum. A missing value contributes its entry in `missing`."""

    def __init__(self, weights, missing, base):
        self.weights, self.missing, self.base_value = np.array(weights, float), np.array(missing, float), base

    def explain(self, columns):
        parts = np.where(np.isnan(columns), self.missing, columns * self.weights)
        return np.column_stack([parts, np.full(len(columns), self.base_value)])

    def log_odds(self, columns):
        return sum(self.explain(columns).T)


def linear_model(weights=None, missing=None, base=0.0, extra="", model_id="linear"):
    """By default the reading `heat` is the log-odds."""
    weights, missing = {"heat": 1} | (weights or {}), {"heat": -3} | (missing or {})
    limits = Thresholds(raise_at=0.3, clear_at=0.2, critical_at=0.6)
    card = ModelCard(thresholds=limits, fleet_risk=0.1, inputs=INPUTS, feeds=FEEDS)
    scorer = Linear(
        [weights.get(name, 0) for name in INPUTS], [missing.get(name, 0) for name in INPUTS], base
    )
    return RiskModel(model_id, parse_fleet(FLEET + extra), card, scorer)


class EngineHarness:
    """Each method returns the `data` of the messages that it led to, with `step` added."""

    def __init__(self, model=None, language=None):
        self.engine = Engine(ModelRuntime(model or linear_model(), language=language))
        self.now, self.messages = NEVER, []

    def send(self, stream, **fields):
        decoder = Decoder(self.engine.runtime.scoring.encoder, 0, 1, ())
        body = json.dumps({"wagon_id": "W1"} | fields, default=datetime.isoformat).encode()
        self.engine.process(decoder.decode(stream, [Record(body)], REAL_NOW).events, self.now)
        return self.take()

    def register(self, at, retired=None, **attributes):
        return self.send(0, time=day(at), retired=retired, attributes=attributes)

    def readings(self, at, odometer_km=None, **readings):
        return self.send(1, time=day(at), odometer_km=odometer_km, readings=readings)

    def risk(self, at, risk):
        return self.readings(at, heat=logit(risk))

    def work(self, at, kind="repair", **fields):
        return self.send(2, time=day(at), kind=kind, **fields)

    def tick(self, at):
        self.now = to_micros(day(at))
        self.engine.rescore(np.arange(len(self.engine.states)), self.now)
        return self.take()

    def operator(self, type, action_id="a1", **fields):
        alert_state = self.engine.alert_states.get("W1")
        usual = {
            "wagon_id": "W1",
            "alert_id": alert_state.alert_id if alert_state else "none",
            "by": "planner",
            "at": day(500),
        }
        self.engine.act(
            CONTROL.validate_python(usual | fields | {"type": type, "action_id": action_id}), self.now
        )
        return self.take()

    def switch(self, model):
        old = self.engine.runtime.scoring
        self.engine.runtime = ModelRuntime(model, old.layout, old.memos)

    def take(self):
        found = []
        for message in self.engine.take().messages:
            Alert.model_validate_json(message.body)
            whole = json.loads(message.body)
            found.append(whole["data"] | {"step": whole["type"].rpartition(".")[2]})
        self.messages += found
        return found


def told(messages):
    """Such as ["raised warning", "updated escalated", "resolved repaired"]."""
    return [f"{data['step']} {data['resolution'] or data['change'] or data['severity']}" for data in messages]
