"""A model's features and their values, put into words. `j` is a feature's index in `fleet.toml`."""

import math
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from wagonwatch.core.alerts.state import MODEL
from wagonwatch.core.alerts.translation import translation
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.events.filters import Filter
from wagonwatch.core.features.feature import Feature, Label
from wagonwatch.core.features.types.derived import Across
from wagonwatch.core.features.types.register import Age
from wagonwatch.core.languages import Language
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.rule_limits import comparisons
from wagonwatch.core.spelling import category_key, folded
from wagonwatch.core.units.conversions import ORIGINAL
from wagonwatch_schemas.alerts import Value

# From here up, points round to 10 or more and are shown without a decimal.
_WHOLE_POINTS_FROM = 9.95
_DAYS_A_YEAR = 365.25
_YEARS_FROM_DAYS = 2 * _DAYS_A_YEAR


def main_reason(reasons: Sequence[Mapping[str, Any]]) -> str | None:
    """The text of the reason that raises the risk most, if any raises it."""
    return next((reason["text"] for reason in reasons if reason["contribution"] > 0), None)


class Facts(NamedTuple):
    """One wagon's features, as a message gives them."""

    values: list[Value]
    # See `Wording.deciding_readings` and `Wording.fact`.
    deciding: dict[int, list[str]]
    texts: list[str]


class Wording:
    def __init__(self, model: RiskModel, language: Language | None = None) -> None:
        self.language: Language = language or model.fleet.conventions.language
        self._translation = translation(self.language)
        self.phrases = self._translation.phrases
        self.number = self._translation.number
        self.percent = self._translation.percent

        self._labels_of_names = {
            folded(name): self.label(label) for name, label in model.fleet.labels.items()
        }
        self.names = model.fleet.feature_names
        self.features = list(model.fleet.features.values())
        self._rules = model.fleet.rules
        self._thresholds = model.card.thresholds
        self._zone = model.fleet.conventions.zone
        self._columns = model.fleet.columns
        self._over_several = {
            j: feature for j, feature in enumerate(self.features) if isinstance(feature, Across)
        }
        # A date in the future, such as a due date, gives a negative age.
        self._dates = {
            j: feature.attribute
            for j, feature in enumerate(self.features)
            if isinstance(feature, Age) and feature.attribute
        }
        self._due_dates = {self.names[j] for j in self._dates if model.coding.low[j] < 0}
        self.labels = [
            self.label(feature.label) or self._default_label(name, feature)
            for name, feature in model.fleet.features.items()
        ]
        self.groups = [feature.group for feature in self.features]
        self._categorical = [j for j, feature in enumerate(self.features) if feature.is_category]
        self._is_counted = [feature.counted for feature in self.features]
        self.units = [f" {feature.unit}" if feature.unit else "" for feature in self.features]
        self._trained_categories = {
            category_key(text): text for profile in model.card.inputs.values() for text in profile.categories
        }
        self.usual = self.values(model.coding.typical.tolist(), {})
        # All that does not depend on the wagon is worded once, since an alert must be quick to write.
        self._comparisons = [self._comparison(j) for j in range(len(self.features))]
        self._prefixes = [label + self.phrases["colon"] for label in self.labels]
        self._value_leads = [feature.counted and not feature.unit for feature in self.features]
        self._in_years = self._ages_in_years()

    def label(self, label: Label) -> str | None:
        """A label from `fleet.toml` in this language, or else in the first one given."""
        if not isinstance(label, dict):
            return label
        first = next(iter(label.values()), None)
        return label.get(self.language, first)

    def name(self, name: str) -> str:
        """A component, code, reading or attribute, as `[labels]` words it or else as the data names it."""
        return self._labels_of_names.get(folded(name)) or _in_words(name)

    def code(self, code: str) -> str:
        """The same for a word whose spelling matters, so that with no label it stays as it is."""
        return self._labels_of_names.get(folded(code)) or code

    def rule(self, name: str) -> str:
        return self.label(self._rules[name].label) or _in_words(name)

    def values(self, row: list[float], categories: Mapping[float, str]) -> list[Value]:
        """A row of features as messages give it: categories as text, and None for what is missing."""
        # Only NaN differs from itself.
        values: list[Value] = [None if value != value else value for value in row]
        for j in self._categorical:
            if values[j] is not None:
                values[j] = categories.get(row[j]) or self._trained_categories.get(row[j])
        return values

    def value(self, j: int, value: Value) -> str:
        if value is None or isinstance(value, str):
            return value or self.phrases["no data"]
        if self._is_counted[j]:
            value = round(value) if abs(value) >= 2 else round(value, 1)
        return self._with_unit(j, value, self.number)

    def limit(self, j: int, limit: float) -> str:
        """A rule's limit, with all its digits."""
        return self._with_unit(j, limit, self._translation.exact)

    def _with_unit(self, j: int, value: float, digits: Callable[[float], str]) -> str:
        if j in self._dates and value < 0:
            return self._translation.plural(self.phrases["days ahead"], -value).format(days=digits(-value))
        return digits(value) + self.units[j]

    def deciding_readings(self, values: list[Value], with_members: Floats) -> dict[int, list[str]]:
        """For each feature over several readings, those that give its value, such as the thinnest flange."""
        found = {}
        for j, feature in self._over_several.items():
            columns = self._columns.operands[j]
            members = with_members[columns]
            # A value that was supposed, and not measured, comes from no reading.
            if feature.derive(list(members[:, None]))[0] == values[j]:
                found[j] = [str(self._columns.all[columns[i]].feed) for i in feature.deciding(members)]
        return found

    def facts(self, row: Floats, with_members: Floats, categories: Mapping[float, str]) -> Facts:
        """`with_members` is the wagon's row of `FeatureColumns`, from which a fact can name a wheel."""
        values = self.values(row.tolist(), categories)
        deciding = self.deciding_readings(values, with_members)
        texts = [self.fact(j, value, deciding.get(j, ())) for j, value in enumerate(values)]
        return Facts(values, deciding, texts)

    def fact(self, j: int, value: Value, readings: Sequence[str] = ()) -> str:
        """Such as "312 days since the last intervention (fleet median 95)"."""
        if j in self._in_years and isinstance(value, float) and value >= _YEARS_FROM_DAYS:
            return f"{self._years(value)} {self._in_years[j]}"
        return self.bare_fact(j, value, readings) + self._comparisons[j]

    def bare_fact(self, j: int, value: Value, readings: Sequence[str] = ()) -> str:
        """Such as "312 days since the last intervention"."""
        if readings:
            return f"{self._prefixes[j]}{self.value(j, value)}{self._where(readings)}"
        if j in self._dates and isinstance(value, float) and value < 0:
            return f"{self.name(self._dates[j])}{self.phrases['colon']}{self.value(j, value)}"
        if self._value_leads[j] and value is not None:
            return f"{self.value(j, value)} {self.labels[j]}"
        return f"{self._prefixes[j]}{self.value(j, value)}"

    def movement(self, j: int, cause: str, before: Value, value: Value, readings: Sequence[str]) -> str:
        """Such as "thinnest flange went from 28 mm to 23 mm at axle2 left on new events"."""
        phrase = self.phrases[cause]
        if cause != "interaction":
            phrase = self.phrases["moved"] + phrase
        now = self.value(j, value) + self._where(readings)
        return phrase.format(label=self.labels[j], before=self.value(j, before), value=now)

    def _where(self, readings: Sequence[str]) -> str:
        names = self.phrases["and"].join(map(self.name, readings))
        return self.phrases["at reading"].format(names) if readings else ""

    def with_points(self, text: str, points: float) -> str:
        rounded = round(points) if abs(points) >= _WHOLE_POINTS_FROM else round(points, 1)
        return text + self._translation.points(rounded)

    def issue(self, j: int, issue: str, value: Value) -> str:
        """Such as "depot: East was never seen in training". `issue` is one of `ISSUES`."""
        return self._prefixes[j] + self.phrases[issue].format(self.value(j, value))

    def doubt(self, j: int, issue: str, reported: Value, used: Value) -> str:
        """The same, with the value that stands in for the reported one."""
        text = self.issue(j, issue, reported)
        if used != reported:
            text += self.phrases["judged on"].format(self.value(j, used))
        return text

    def risk_over_limit(self, risk: float) -> str:
        return self.phrases["risk over limit"].format(
            risk=self.percent(risk),
            raise_at=self.percent(self._thresholds.raise_at),
            clear_at=self.percent(self._thresholds.clear_at),
        )

    def broken_rule(
        self, name: str, values: Sequence[Value], deciding: Mapping[int, Sequence[str]], is_true: bool = True
    ) -> str:
        """Such as "a bearing is hot (bearing temperature: 97 °C, limit 95 °C)"."""
        rule = self._rules[name]
        compared = list(comparisons(rule.condition.tree))
        facts = []
        for feature in rule.condition.names:
            j = self.names.index(feature)
            fact = self.bare_fact(j, values[j], deciding.get(j, ()))
            limits = [self.limit(j, limit) for own, limit in compared if own == feature]
            if limits:
                fact += self.phrases["limit"].format(self.phrases["and"].join(dict.fromkeys(limits)))
            facts.append(fact)
        if any(own is None for own, _ in compared):
            facts.append(self.phrases["condition"].format(rule.when))
        text = f"{self.rule(name)} ({self.phrases['semicolon'].join(facts)})"
        return text if is_true else self.phrases["rule no longer true"].format(text)

    def risk_summary(self, wagon_id: str, assessment: Mapping[str, Any]) -> str:
        """The risk against the fleet's, and its main reason. An earlier model may have given them."""
        days = assessment["horizon_days"]
        text = self._translation.plural(self.phrases["summary"], days).format(
            wagon=wagon_id,
            risk=self.percent(assessment["risk"]),
            days=self.number(days),
            fleet=self.percent(assessment["fleet_risk"]),
        )
        reason = main_reason(assessment["reasons"])
        return text if reason is None else text + self.phrases["main reason"].format(reason)

    def alert_summary(self, data: Mapping[str, Any]) -> str:
        """From a message's `data`, whose other texts are in this language. An old one lacks some keys."""
        text = self._main_cause(data) + self._likely_parts(data) + self._work_in_vain(data)
        if data.get("in_register") is False:
            text += self.phrases["not in register"]
        return self._with_unit_change(text, data)

    def _main_cause(self, data: Mapping[str, Any]) -> str:
        """The model's summary, unless something else comes first among the triggers."""
        triggers = data.get("triggers")
        if not triggers or triggers[0]["type"] == MODEL:
            return self.risk_summary(data["wagon_id"], data)
        text = self.phrases["trigger summary"].format(wagon=data["wagon_id"], trigger=triggers[0]["text"])
        # A model of rules alone has no risk to speak of.
        if any(reason["contribution"] for reason in data["reasons"]):
            text += self.phrases["risk aside"].format(
                risk=self.percent(data["risk"]), fleet=self.percent(data["fleet_risk"])
            )
        return text

    def _likely_parts(self, data: Mapping[str, Any]) -> str:
        """For an alert that the model alone holds: two parts, if neither stands out."""
        parts = data.get("parts")
        held_by = [trigger["type"] for trigger in data.get("triggers", ())]
        if held_by != [MODEL] or not parts or parts[0].get("stands_out", True):
            return ""
        names = (self.name(part["component"]) for part in parts[:2])
        return self.phrases["no part stands out"].format(*names)

    def _work_in_vain(self, data: Mapping[str, Any]) -> str:
        """For an alert that is still open after work: the day of that work, in the fleet's zone."""
        if data["status"] == "resolved" or not data.get("last_work_at"):
            return ""
        worked_at = datetime.fromisoformat(data["last_work_at"])
        if worked_at <= datetime.fromisoformat(data["raised_at"]):
            return ""
        day = worked_at.astimezone(self._zone).strftime(self.phrases["date"])
        return self.phrases["work has not helped"].format(day)

    def _with_unit_change(self, summary: str, data: Mapping[str, Any]) -> str:
        """With the change of unit that led to the message, if one did."""
        change = data.get("unit_change")
        if not change:
            return summary
        if data["status"] == "resolved":
            summary = self.phrases["withdrawn"].format(wagon=data["wagon_id"])
        phrase = self.phrases["unit restored" if change["unit"] == ORIGINAL else "unit changed"]
        return summary + phrase.format(reading=self.name(change["reading"]), unit=change["unit"])

    def _comparison(self, j: int) -> str:
        """Such as " (fleet median 95)"."""
        if self.usual[j] is None:
            return ""
        phrase = self.phrases["commonest" if j in self._categorical else "median"]
        return phrase.format(self.value(j, self.usual[j]))

    def _ages_in_years(self) -> dict[int, str]:
        """For each age whose label starts with "days", what follows its value when that is in years."""
        endings = {}
        for j, feature in enumerate(self.features):
            unit, space, rest = self.labels[j].partition(" ")
            if isinstance(feature, Age) and self._value_leads[j] and unit == self.phrases["days"]:
                usual = self.usual[j]
                median = self.phrases["median"].format(self._years(usual)) if isinstance(usual, float) else ""
                endings[j] = self.phrases["years"] + space + rest + median
        return endings

    def _years(self, days: float) -> str:
        years = days / _DAYS_A_YEAR
        return self.number(math.floor(years) if years >= 10 else round(years, 1))

    def _default_label(self, name: str, feature: Feature) -> str:
        fields = {key: self.name(value) for key, value in feature if isinstance(value, str)}
        fields["name"] = _in_words(name)
        days = getattr(feature, "days", None) or 0
        fields["days"] = self.number(days)
        if isinstance(feature, Filter):
            fields["work"] = self._describe_filter(feature)
        if name in self._due_dates:
            return self.phrases["days past"].format(**fields)
        phrase = self._translation.plural(self._translation.feature_types[feature.phrase], days)
        if not isinstance(feature, Across):
            return phrase.format(**fields)
        label = phrase.format(**fields, reading=_shared_words(feature.reading))
        return self.phrases[f"across {feature.across}"].format(label=label, count=len(feature.reading))

    def _describe_filter(self, wanted: Filter) -> str:
        """Such as "repair or defect (brake)"."""
        either = self.phrases["or"].join
        kinds = either(self.phrases[kind] for kind in wanted.kind) or self.phrases["any work"]
        filters = (wanted.component, wanted.code)
        details = ", ".join(either(map(self.code, texts)) for texts in filters if texts)
        return f"{kinds} ({details})" if details else kinds


def _in_words(name: str) -> str:
    return name.replace("_", " ")


def _shared_words(readings: Sequence[str]) -> str:
    """What several readings' names have in common: "flange mm" for `axle1_left_flange_mm` and its like."""
    first, *others = (name.split("_") for name in readings)
    shared = [word for word in first if all(word in other for other in others)]
    return " ".join(shared) or "/".join(map(_in_words, readings[:3]))
