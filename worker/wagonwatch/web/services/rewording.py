"""Alerts and assessments in the reader's language, whichever one the worker wrote them in."""

from functools import lru_cache
from itertools import compress

from wagonwatch.core.alerts.observation import subjects_to_check
from wagonwatch.core.alerts.reasons import Json
from wagonwatch.core.alerts.state import CHECK, MODEL
from wagonwatch.core.alerts.translation import translation
from wagonwatch.core.alerts.writer import AlertWriter
from wagonwatch.core.languages import Language
from wagonwatch.core.runtime import ModelRuntime

_PLAIN_ADVICE = ("none clears", "nothing needed", "check first")
_ADVICE_WITH_WORK = ("clears", "rule asks for", "check, then work")
_BETWEEN_ORDERS = " + "
# The issues of a value that may yet turn out to be true.
_UNCONFIRMED = ("implausible", "out_of_range")


@lru_cache(maxsize=4)
def writer_in(runtime: ModelRuntime, language: Language | None) -> AlertWriter:
    """The runtime's writer, for another language. Its `wording` has the features' labels."""
    if language is None or language == runtime.writer.wording.language:
        return runtime.writer
    return AlertWriter(runtime.scoring, language)


def reworded(runtime: ModelRuntime, alert: Json, language: Language | None) -> Json:
    """The `data` of an alert's message, with every text in `language`. With None, as the worker wrote it.

    A text about a feature, rule or work order that the live model no longer has stays as it was written.
    """
    if language is None or language == runtime.writer.wording.language:
        return alert
    return _rewording(runtime, language).alert(alert)


class _Rewording:
    def __init__(self, runtime: ModelRuntime, language: Language) -> None:
        self._fleet = runtime.model.fleet
        writer = writer_in(runtime, language)
        self._recommender = writer.recommender
        self._wording = writer.wording
        self._phrases = writer.wording.phrases
        self._index = {name: j for j, name in enumerate(self._wording.names)}
        self._subjects = {
            subject: set(compress(self._wording.names, reads))
            for subject, reads in subjects_to_check(self._fleet).items()
        }
        # A message has no code for its advice or its check, so those are recognised by their phrases.
        self._written = runtime.writer.wording
        self._source = translation(self._written.language)
        self._orders = {runtime.writer.recommender.name([name]): name for name in self._fleet.work_orders}

    def alert(self, alert: Json) -> Json:
        reasons = {reason["feature"]: reason for reason in alert["reasons"]}
        data = alert | {
            "reasons": [self._reason(reason, reason) for reason in alert["reasons"]],
            "why_now": [self._movement(movement) for movement in alert["why_now"]],
            "actions": [self._action(action) for action in alert["actions"]],
            "data_quality": [self._doubt(doubt) for doubt in alert["data_quality"]],
            "advice": alert["advice"] and self._advice(alert["advice"], alert.get("parts", [])),
        }
        # An earlier release's messages have neither of these.
        if "parts" in alert:
            data["parts"] = [self._part(part, reasons) for part in alert["parts"]]
        if "triggers" in alert:
            data["triggers"] = [self._trigger(trigger, alert, reasons) for trigger in alert["triggers"]]
        data["summary"] = self._wording.alert_summary(data)
        return data

    # Why, and why now

    def _reason(self, reason: Json, measured: Json) -> Json:
        """`measured` has the feature's value, which a part's reason lacks."""
        j = self._index.get(reason["feature"])
        if j is None or not reason.get("text"):
            return reason
        fact = self._wording.fact(j, measured["value"], measured.get("readings", ()))
        return reason | {"text": self._wording.with_points(fact, reason["points"])}

    def _part(self, part: Json, reasons: dict[str, Json]) -> Json:
        return part | {"reasons": [self._reason(own, reasons[own["feature"]]) for own in part["reasons"]]}

    def _movement(self, movement: Json) -> Json:
        wording = self._wording
        cause = movement["cause"]
        text = self._phrases[cause]
        if movement["feature"] is not None:
            j = self._index.get(movement["feature"])
            if j is None:
                return movement
            readings = movement.get("readings", ())
            text = wording.movement(j, cause, movement["before"], movement["value"], readings)
        return movement | {"text": wording.with_points(text, movement["points"])}

    def _doubt(self, doubt: Json) -> Json:
        j = self._index.get(doubt["feature"])
        if j is None:
            return doubt
        return doubt | {"text": self._wording.doubt(j, doubt["issue"], doubt["reported"], doubt["used"])}

    # What to do

    def _action(self, action: Json) -> Json:
        if not self._fleet.order_costs.keys() >= set(action["work_orders"]):
            return action
        worded = self._recommender.action(action["work_orders"], action["risk"], action["clears"])
        return action | {"text": worded["text"]}

    def _advice(self, advice: str, parts: list[Json]) -> str:
        for key in _PLAIN_ADVICE:
            if advice == self._source.phrases[key]:
                return self._phrases[key]
        for key in _ADVICE_WITH_WORK:
            if gaps := self._source.filled_in(key, advice):
                return self._phrases[key].format(self._work(gaps[0]))
        if parts and self._source.filled_in("none for part", advice):
            return self._phrases["none for part"].format(self._wording.name(parts[0]["component"]))
        return advice

    def _work(self, written: str) -> str:
        labels = [written] if written in self._orders else written.split(_BETWEEN_ORDERS)
        if not self._orders.keys() >= set(labels):
            return written
        return self._recommender.name([self._orders[label] for label in labels])

    # What holds the alert open

    def _trigger(self, trigger: Json, alert: Json, reasons: dict[str, Json]) -> Json:
        text = None
        if trigger["type"] == MODEL:
            text = self._wording.risk_over_limit(alert["risk"])
        elif trigger["type"] == CHECK:
            text = self._check_text(trigger["text"], self._if_true(trigger["name"], alert, reasons))
        elif trigger["name"] in self._fleet.rules:
            text = self._rule_text(trigger["name"], reasons, is_true=not trigger["false_since"])
        return trigger | {"text": text or trigger["text"]}

    def _rule_text(self, name: str, reasons: dict[str, Json], is_true: bool = True) -> str | None:
        if not reasons.keys() >= set(self._fleet.rules[name].condition.names):
            return None
        measured = [reasons.get(feature, {}) for feature in self._wording.names]
        values = [own.get("value") for own in measured]
        deciding = {j: own.get("readings", ()) for j, own in enumerate(measured)}
        return self._wording.broken_rule(name, values, deciding, is_true)

    def _if_true(self, subject: str, alert: Json, reasons: dict[str, Json]) -> dict[str, Json]:
        """The features' values, were the doubts of this one subject true."""
        own = self._subjects.get(subject, set())
        return reasons | {
            doubt["feature"]: {"value": doubt["reported"]}
            for doubt in alert["data_quality"]
            if doubt["feature"] in own and doubt["issue"] in _UNCONFIRMED
        }

    def _check_text(self, written: str, if_true: dict[str, Json]) -> str | None:
        if written == self._source.phrases["check over"]:
            return self._phrases["check over"]
        if gaps := self._source.filled_in("check range", written):
            return self._phrases["check range"].format(facts=self._facts(gaps[0], if_true))
        if gaps := self._source.filled_in("check", written):
            facts, outcome = gaps
            return self._phrases["check"].format(
                facts=self._facts(facts, if_true), outcome=self._outcome(outcome, if_true)
            )
        return None

    def _facts(self, written: str, if_true: dict[str, Json]) -> str:
        facts = {}
        for name, j in self._index.items():
            if name in if_true:
                value = if_true[name]["value"]
                facts[self._written.bare_fact(j, value)] = self._wording.bare_fact(j, value)
        pieces = written.split(self._source.phrases["semicolon"])
        return self._phrases["semicolon"].join(facts.get(piece, piece) for piece in pieces)

    def _outcome(self, written: str, if_true: dict[str, Json]) -> str:
        """What would follow, were the values in doubt true."""
        if written == self._source.phrases["risk understated"]:
            return self._phrases["risk understated"]
        for name in self._fleet.rules:
            if written.startswith(f"{self._written.rule(name)} ("):
                return self._rule_text(name, if_true) or written
        risk = self._source.filled_in("risk if true", written)
        number = risk and self._source.filled_in("percent", risk[0])
        if not number:
            return written
        percent = self._wording.percent(self._source.read_number(number[0]) / 100)
        return self._phrases["risk if true"].format(percent)


_rewording = lru_cache(maxsize=4)(_Rewording)
