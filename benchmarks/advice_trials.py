"""A simulated fleet, stopped a week before its end, from where different last weeks can be tried."""

import copy
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any

import numpy as np
import orjson
import polars as pl

from wagonwatch.adapters.files.encode import encode_history
from wagonwatch.adapters.files.history import MAINTENANCE, History
from wagonwatch.core.engine import Engine
from wagonwatch.core.model.feeds import feed_census
from wagonwatch.core.model.outages import is_feed_outage
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state.record_list import copy_records
from wagonwatch.core.times import to_micros
from wagonwatch.local.simulator import Simulation
from wagonwatch.offline.replay import replay

Json = dict[str, Any]


@dataclass(frozen=True)
class Promises:
    """What came of doing each open alert's first action, a second after its message."""

    made: int
    worst_miss: float
    said_to_clear: int
    cleared: int
    # In the next week, with the new parts reading as usual: alerts that ask for the same work again.
    raised_again: int


class Trials:
    def __init__(self, model: RiskModel, simulation: Simulation) -> None:
        self.model = model
        self.now = simulation.end - timedelta(days=7)
        self._engine = Engine(ModelRuntime(model))
        now = to_micros(self.now)
        outputs = replay(self._engine, encode_history(simulation.history, model.fleet), now, now)
        self.alerts = {message.wagon_id: message.data for output in outputs for message in output.messages}
        telemetry = simulation.history.telemetry
        self.last_week = telemetry.filter(pl.col("time") > self.now)

    def reports(self, reading: str, count: int) -> pl.DataFrame:
        """The next `count` reports with this reading, of each wagon that has so many and no alert."""
        rows = self.last_week.filter(pl.col(reading).is_not_null(), ~pl.col("wagon_id").is_in(self.alerts))
        rows = rows.sort("time").filter(pl.len().over("wagon_id") >= count)
        return rows.filter(pl.int_range(pl.len()).over("wagon_id") < count)

    def alerted_by(self, telemetry: pl.DataFrame) -> dict[str, Json]:
        """By wagon, the last message of each new alert that is open after this telemetry."""
        last = {data["wagon_id"]: data for data in self._send(self._copy(), History(telemetry=telemetry))}
        new = (data for wagon_id, data in last.items() if wagon_id not in self.alerts)
        return {data["wagon_id"]: data for data in new if data["status"] != "resolved"}

    def feed_change(self, change: pl.Expr) -> tuple[int, list[str]]:
        """With the last week's readings changed: how many alerts are raised and not withdrawn, and which
        feeds are out.
        """
        engine = self._copy()
        messages = self._send(engine, History(telemetry=self.last_week.with_columns(change)))
        census = feed_census(engine.runtime.scoring, engine.states, to_micros(self.now), engine.units)
        raised = {data["alert_id"] for data in messages if data["step"] == "raised"}
        withdrawn = {data["alert_id"] for data in messages if data["resolution"] and "unit_change" in data}
        return len(raised - withdrawn), [feed for feed, counts in census.items() if is_feed_outage(*counts)]

    def first_actions(self) -> dict[str, Json]:
        return {wagon_id: data["actions"][0] for wagon_id, data in self.alerts.items() if data["actions"]}

    def promises(self) -> Promises:
        engine = self._copy()
        actions = self.first_actions()
        done = self.now + timedelta(seconds=1)
        self._send(engine, History(maintenance=recorded_work(self.model, actions, done)))
        scored = engine.rescore(engine.states.slots_for(list(actions)), to_micros(self.now))
        risks = 1 / (1 + np.exp(-scored.effective_log_odds))
        clearing = [wagon_id for wagon_id, action in actions.items() if action["clears"]]
        cleared = [wagon_id for wagon_id in clearing if not engine.alert_states[wagon_id].is_open]
        again = {
            data["wagon_id"]
            for data in self._send(engine, History(telemetry=self._with_new_parts(actions)))
            if data["step"] == "raised"
            and data["wagon_id"] in cleared
            and data["actions"]
            and set(data["actions"][0]["work_orders"]) & set(actions[data["wagon_id"]]["work_orders"])
        }
        worst_miss = np.abs(risks - [action["risk"] for action in actions.values()]).max(initial=0)
        return Promises(len(actions), float(worst_miss), len(clearing), len(cleared), len(again))

    def _with_new_parts(self, actions: dict[str, Json]) -> pl.DataFrame:
        """The last week of the wagons that had work, with the fleet's median for each renewed reading."""
        rows = self.last_week.filter(pl.col("wagon_id").is_in(actions))
        for name, order in self.model.fleet.work_orders.items():
            had_it = [wagon_id for wagon_id, action in actions.items() if name in action["work_orders"]]
            for reading in filter(order.renews_feed, rows.columns):
                is_new = pl.col("wagon_id").is_in(had_it) & pl.col(reading).is_not_null()
                usual = self.last_week[reading].median()
                rows = rows.with_columns(pl.when(is_new).then(usual).otherwise(reading).alias(reading))
        return rows

    def _copy(self) -> Engine:
        states = copy.copy(self._engine.states)
        states.records = copy_records(states.records, np.arange(len(states)))
        states.unit_evidence = copy.deepcopy(states.unit_evidence)
        alerts = {wagon_id: replace(alert) for wagon_id, alert in self._engine.alert_states.items()}
        return Engine(self._engine.runtime, states, alerts)

    def _send(self, engine: Engine, history: History) -> list[Json]:
        engine.process(encode_history(history, self.model.fleet), to_micros(self.now))
        bodies = (orjson.loads(message.body) for message in engine.take().messages)
        return [body["data"] | {"step": body["type"].rpartition(".")[2]} for body in bodies]


def recorded_work(model: RiskModel, actions: dict[str, Json], time: datetime) -> pl.DataFrame:
    """Each wagon's action, as the rows that its workshop would record."""
    rows = [
        {"wagon_id": wagon_id, "time": time}
        | model.fleet.work_orders[name].model_dump(include={"kind", "component", "code"})
        for wagon_id, action in actions.items()
        for name in action["work_orders"]
    ]
    return pl.DataFrame(rows, MAINTENANCE)
