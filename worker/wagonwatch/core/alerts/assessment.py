"""What a message says of a wagon: its risk, why, why now, which part, how soon, and what to do."""

import math
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import repeat
from typing import NamedTuple

import numpy as np
import xxhash

from wagonwatch.core.alerts.parts import describe_outlook, describe_parts
from wagonwatch.core.alerts.reasons import Json, Reasons, ReferenceScore, points_per_log_odds
from wagonwatch.core.alerts.recommendations import Recommendation, Recommender
from wagonwatch.core.alerts.rule_work import RuleWork, needs_own_advice
from wagonwatch.core.alerts.state import MODEL, AlertState, Triggers
from wagonwatch.core.alerts.work_simulation import ScoredWagon
from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.features.quality import UNKNOWN
from wagonwatch.core.model.card import sigmoid
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.spelling import category_key
from wagonwatch.core.state import record as rec
from wagonwatch.core.state.record import Record
from wagonwatch.core.times import NEVER, to_iso
from wagonwatch_schemas.alerts import Value

_DEFINITION_LENGTH = 8
# A record keeps two reference scores.
_OLDER, _NEWER = range(2)


class Case(NamedTuple):
    """A wagon to assess."""

    wagon: ScoredWagon
    # "Why now" compares with its last message or, if there is none, with about a week ago.
    open_alert: AlertState | None
    # What the advice is for. None if no advice is wanted.
    triggers: Triggers | None


class Assessor:
    """`categories` always gives the text of each category key."""

    def __init__(self, scoring: Scoring, recommender: Recommender) -> None:
        self.scoring = scoring
        self.model = scoring.model
        self.wording = recommender.wording
        self.reasons = Reasons(self.model.fleet.columns, scoring.specs, self.wording)
        self._recommender = recommender
        self._rule_work = RuleWork(scoring, recommender)
        self._definitions = _definition_digests(self.model.fleet)
        self._attribute_cells = {
            need.name: scoring.layout.attribute_cell(need)
            for need in scoring.layout.attributes
            if need.form == "category"
        }

    def assess(self, cases: Sequence[Case], categories: Mapping[float, str]) -> list[Json]:
        """The wagons' scores must be of one batch. Each model is asked once for all of them."""
        model = self.model
        scored = cases[0].wagon.scored
        inputs = scored.inputs
        rows = np.array([case.wagon.row for case in cases])
        effective = inputs.effective[rows]
        log_odds = scored.effective_log_odds[rows]
        risks = list(map(sigmoid, log_odds.tolist()))
        facts = list(map(self.wording.facts, effective, inputs.with_members[rows], repeat(categories)))

        references = list(map(self._reference, cases))
        explained = model.explain(np.array([*effective, *(each.inputs for each in references if each)]))
        contributions = explained[: len(cases)]
        model.check(contributions, log_odds)
        earlier_contributions = iter(explained[len(cases) :])

        parts = describe_parts(model, self.wording, effective, facts)
        outlooks = describe_outlook(model, effective, risks)
        work = self._advise(cases, parts)
        issues = self.scoring.doubts(inputs, rows)

        assessments = []
        for i, (case, reference) in enumerate(zip(cases, references, strict=True)):
            wagon = case.wagon
            own_log_odds = float(log_odds[i])
            scale = points_per_log_odds(model.base_log_odds, own_log_odds)
            reasons = self.reasons.why(facts[i], contributions[i], scale, wagon.record)
            for reason in reasons:
                reason["definition"] = self._definitions[reason["feature"]]
            why_now = []
            if reference:
                shifts = contributions[i] - next(earlier_contributions)
                before = self.wording.values(reference.inputs.tolist(), categories)
                why_now = self.reasons.why_now(
                    reference, own_log_odds, shifts, before, facts[i], wagon.record
                )
            reported = self.wording.values(inputs.reported[wagon.row].tolist(), categories)
            assessment: Json = {
                "horizon_days": model.fleet.label.horizon_days,
                "model_id": model.model_id,
                "summary": None,
                "advice": work[i].advice,
                "attributes": self.attributes(wagon.record, categories),
                "risk": risks[i],
                "log_odds": own_log_odds,
                "reported_risk": sigmoid(float(scored.log_odds[wagon.row])),
                "base_log_odds": model.base_log_odds,
                "base_risk": sigmoid(model.base_log_odds),
                "fleet_risk": model.card.fleet_risk,
                "reasons": reasons,
                "groups": self.reasons.groups(reasons),
                "parts": parts[i],
                "outlook": outlooks[i],
                "reference": _describe_reference(reference) if reference else None,
                "why_now": why_now,
                "actions": work[i].actions,
                "data_quality": self.reasons.data_quality(issues[i], reported, facts[i].values),
            }
            assessment["summary"] = self.wording.risk_summary(wagon.wagon_id, assessment)
            assessments.append(assessment)
        return assessments

    def _advise(self, cases: Sequence[Case], parts: list[list[Json]]) -> list[Recommendation]:
        """The model's advice comes first, since that of rules and checks builds on it."""
        found = [Recommendation([], None)] * len(cases)
        by_model = [i for i, case in enumerate(cases) if _takes_models_advice(case.triggers)]
        advice = self._recommender.recommend([cases[i].wagon for i in by_model], [parts[i] for i in by_model])
        for i, recommendation in zip(by_model, advice, strict=True):
            found[i] = recommendation
        for i, (wagon, _open_alert, triggers) in enumerate(cases):
            if triggers and needs_own_advice(triggers):
                found[i] = Recommendation(**self._rule_work.advise(triggers, found[i].actions, wagon))
        return found

    def _reference(self, case: Case) -> ReferenceScore | None:
        wagon = case.wagon
        inputs = wagon.scored.inputs
        if case.open_alert:
            return self._last_published(case.open_alert, inputs.effective[wagon.row])
        log_odds = float(wagon.scored.effective_log_odds[wagon.row])
        return self._a_week_ago(wagon.record, inputs.with_members[wagon.row], log_odds, wagon.as_of)

    def attributes(self, record: Record, categories: Mapping[float, str]) -> dict[str, str | None]:
        keys = rec.read_rows(record, rec.CELLS, rec.CELL)["value"].tolist()
        return {name: categories.get(keys[cell]) for name, cell in self._attribute_cells.items()}

    def _last_published(self, alert: AlertState, effective: Floats) -> ReferenceScore:
        """A feature that a new model has redefined counts as one that the earlier model lacked."""
        values = alert.values
        if alert.model_id != self.model.model_id:
            definitions = dict(zip(values, alert.definitions.split(), strict=False))
            values = {
                name: values[name] for name, own in self._definitions.items() if definitions.get(name) == own
            }
        inputs = np.array([_as_input(values.get(name, UNKNOWN)) for name in self.wording.names])
        return ReferenceScore(alert.as_of, alert.serial, alert.log_odds, _fill_unknown(inputs, effective))

    def _a_week_ago(
        self, record: Record, with_members: Floats, log_odds: float, as_of: int
    ) -> ReferenceScore | None:
        """The oldest score that the record keeps, unless that is the present one."""
        head = rec.read_head(record)
        which = _NEWER if head["reference_at"][_OLDER] == NEVER else _OLDER
        then = int(head["reference_at"][which])
        serial = int(head["reference_serial"][which])
        log_odds_then = float(head["reference_log_odds"][which])
        if (then, serial, log_odds_then) == (as_of, head["serial"], log_odds):
            return None
        kept = rec.read_rows(record, rec.MEMORY, rec.MEMO)["reference"]
        inputs = _fill_unknown(kept[self.scoring.bounded_specs["memo"], which], with_members)
        columns = self.model.fleet.columns
        columns.derive(inputs[None])
        return ReferenceScore(then, serial, log_odds_then, inputs[: columns.feature_count])


def _takes_models_advice(triggers: Triggers | None) -> bool:
    return triggers is not None and (not triggers or MODEL in triggers)


def _fill_unknown(earlier: Floats, present: Floats) -> Floats:
    """A feature that the earlier model lacked counts as unchanged."""
    return np.where(earlier == UNKNOWN, present, earlier)


def _describe_reference(reference: ReferenceScore) -> Json:
    return {
        "as_of": to_iso(reference.as_of),
        "risk": sigmoid(reference.log_odds),
        "log_odds": reference.log_odds,
    }


def _as_input(value: Value) -> float:
    """The reverse of `Wording.values`."""
    if value is None:
        return math.nan
    return category_key(value) if isinstance(value, str) else value


def _definition_digests(fleet: FleetConfig) -> dict[str, str]:
    """For each feature, a digest of its definition and of those of all the features that it reads."""
    columns = fleet.columns

    @cache
    def digest(column: int) -> str:
        parts = [fleet.definitions[column], *map(digest, columns.operands.get(column, []))]
        return xxhash.xxh3_128_hexdigest("".join(parts).encode())[:_DEFINITION_LENGTH]

    return {name: digest(column) for column, name in enumerate(fleet.feature_names)}
