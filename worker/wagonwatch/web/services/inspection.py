"""One wagon, scored on a copy of its record by the code that the worker runs."""

import math
from collections.abc import Callable
from typing import TypeVar

import numpy as np
import orjson
from fastapi import HTTPException

from wagonwatch.core.alerts.assessment import Case
from wagonwatch.core.alerts.observation import Observations
from wagonwatch.core.alerts.reasons import Json, describe_maintenance, points_per_log_odds
from wagonwatch.core.alerts.state import AlertState, rule_key
from wagonwatch.core.alerts.triggers import TriggerWriter
from wagonwatch.core.alerts.visits import visits_since
from wagonwatch.core.alerts.work_simulation import ScoredWagon
from wagonwatch.core.errors import UserError
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.features.kernel import TICK
from wagonwatch.core.features.reader import make_steps
from wagonwatch.core.languages import Language
from wagonwatch.core.model.card import sigmoid
from wagonwatch.core.model.trail import TRAIL_DAYS
from wagonwatch.core.runtime import ModelRuntime
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch.core.times import DAY, NEVER, to_iso
from wagonwatch.web.connections import LiveFleet
from wagonwatch.web.errors import UnavailableError
from wagonwatch.web.services.finding import wagon_named
from wagonwatch.web.services.rewording import writer_in

T = TypeVar("T")
W = TypeVar("W", bound="StoredWagon")


class StoredWagon:
    """A wagon that may have no score, being retired or known from the register alone."""

    def __init__(
        self,
        runtime: ModelRuntime,
        states: WagonStates,
        alert_state: AlertState | None,
        language: Language | None = None,
    ) -> None:
        """`states` holds this wagon alone."""
        self.runtime = runtime
        self.writer = writer_in(runtime, language)
        self.states = states
        self.alert_state = alert_state
        self.wagon_id = states.wagon_ids[0]
        tick = make_steps([0], TICK, NEVER)
        units = states.unit_evidence.units
        self.scored = runtime.scoring.score(states.records, tick, runtime.scoring.no_events, units)
        self.record = states[0]

    @property
    def standing(self) -> str:
        if len(self.scored.log_odds):
            return "in_service"
        is_retired = rec.read_rows(self.record, rec.CELLS, rec.CELL)["value"][rec.RETIRED_CELL] == 1
        return "retired" if is_retired else "unscored"

    @property
    def judged_risk(self) -> float | None:
        """With bad inputs set aside. None unless it is in service."""
        log_odds = self.scored.effective_log_odds
        return sigmoid(float(log_odds[0])) if len(log_odds) else None

    def history(self) -> Json:
        attributes = self.writer.assessor.attributes(self.record, self.states.categories)
        maintenance = self.maintenance()
        return {
            "wagon_id": self.wagon_id,
            "standing": self.standing,
            "attributes": attributes,
            "labels": self._labels(attributes, maintenance),
            "past_alert": self._past_alert(),
            "trail": self.trail(),
            "maintenance": maintenance,
        }

    def trail(self) -> list[Json]:
        days, risks = daily_risks(self.record)
        # A long horizon keeps more days than are shown.
        pairs = list(zip(days.tolist(), risks.tolist(), strict=True))[-TRAIL_DAYS - 1 :]
        scored = ((day, risk) for day, risk in pairs if not math.isnan(risk))
        return [{"day": to_iso(day * DAY).partition("T")[0], "risk": risk} for day, risk in scored]

    def maintenance(self) -> list[Json]:
        events = rec.read_rows(self.record, rec.MAINTENANCE_ROWS, rec.MAINTENANCE_ROW)
        return [describe_maintenance(event) for event in events[events["cancelled"] == 0][::-1]]

    def _past_alert(self) -> Json | None:
        alert = self.alert_state
        if not alert or alert.is_open:
            return None
        return {
            "alert_id": alert.alert_id,
            "resolution": alert.resolution,
            "can_reopen": alert.latched,
            "history": orjson.loads(alert.history),
        }

    def _labels(self, attributes: Json, maintenance: list[Json]) -> dict[str, str]:
        """The names that `[labels]` words otherwise, and the rules."""
        wording = self.writer.wording
        names = [*attributes, *self.runtime.model.parts, *wording.groups]
        names += [reading.name for reading in self.states.layout.readings]
        names += [work[key] for work in maintenance for key in ("component", "code")]
        labels = {name: wording.code(name) for name in names if name and wording.code(name) != name}
        return labels | {rule_key(name): wording.rule(name) for name in self.runtime.model.fleet.rules}


class Inspection(StoredWagon):
    """A wagon in service, and what the model makes of it."""

    def __init__(
        self,
        runtime: ModelRuntime,
        states: WagonStates,
        alert_state: AlertState | None,
        language: Language | None = None,
    ) -> None:
        super().__init__(runtime, states, alert_state, language)
        if self.standing != "in_service":
            cause = "is retired" if self.standing == "retired" else "has no score yet"
            raise HTTPException(404, f"Wagon {self.wagon_id} {cause}.")
        self.as_of = int(self.scored.inputs.scores["as_of"][0])
        self.effective: Floats = self.scored.inputs.effective[0]
        self.scored_wagon = ScoredWagon(self.wagon_id, self.scored, 0, self.states.records, 0)

    def assess(self) -> Json:
        """What an alert would say, were it raised now."""
        scoring = self.runtime.scoring
        categories = self.states.categories
        (seen,) = Observations(scoring, self.scored).of_rows(np.array([0]))
        alert = self.alert_state if self.alert_state and self.alert_state.is_open else None
        triggers = self.runtime.lifecycle.triggers(alert, seen)
        return {
            "as_of": to_iso(self.as_of),
            **self.writer.assessor.assess([Case(self.scored_wagon, None, triggers)], categories)[0],
            "triggers": TriggerWriter(scoring, self.writer.wording).describe(
                triggers, self.scored, 0, categories
            ),
            "work_done": visits_since(self.record, alert.raised_at) if alert else [],
        }

    def explain(self, inputs: Floats) -> Json:
        model = self.runtime.model
        writer = self.writer
        log_odds = model.log_odds(inputs[None])
        reasons = writer.assessor.reasons.why(
            writer.wording.facts(inputs, self.scored.inputs.with_members[0], self.states.categories),
            model.explain(inputs[None], log_odds)[0],
            points_per_log_odds(model.base_log_odds, float(log_odds[0])),
            self.record,
        )
        return {
            "risk": sigmoid(float(log_odds[0])),
            "base_log_odds": model.base_log_odds,
            "base_risk": sigmoid(model.base_log_odds),
            "fleet_risk": model.card.fleet_risk,
            "reasons": reasons,
        }


def daily_risks(record: rec.Record) -> tuple[rec.Rows, Floats]:
    """The days on which a wagon was scored, and each one's last risk."""
    trail = rec.read_rows(record, rec.TRAIL, rec.DAILY_RISK)
    head = rec.read_head(record)
    days = np.append(trail["day"], head["risk_day"])
    risks = np.append(trail["risk"], head["risk"])
    return days.astype(np.int64), risks.astype(float)


async def inspect(
    live: LiveFleet, typed: str, read: Callable[[Inspection], T], language: Language | None = None
) -> T:
    return await look_up(live, typed, Inspection, read, language)


async def look_up(
    live: LiveFleet, typed: str, kind: type[W], read: Callable[[W], T], language: Language | None
) -> T:
    wagon_id = await wagon_named(live, typed)
    try:
        states = await live.fleet.record(wagon_id) if wagon_id else None
    except UserError as error:
        raise UnavailableError(str(error)) from None
    if wagon_id is None or states is None:
        try:
            cause = f"No event of wagon {live.fleet.wagon_id(typed)} has been seen."
        except UserError as error:
            cause = str(error)
        raise HTTPException(404, cause)
    alert_state = await live.fleet.alert_state(wagon_id)
    return await live.connections.score(lambda: read(kind(live.runtime, states, alert_state, language)))
