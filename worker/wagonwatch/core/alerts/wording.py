"""Reasons in words, in English and French."""

import math
from collections.abc import Mapping
from functools import lru_cache

from wagonwatch.core.events.batch import category_key
from wagonwatch.core.events.filters import Filter
from wagonwatch.core.features.feature import Feature, Label, Language
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch_schemas.alerts import Value

_PHRASES = {
    "or": (" or ", " ou "),
    "colon": (": ", " : "),
    "percent": ("{}%", "{} %"),
    "any work": ("maintenance event", "tout événement"),
    "inspection": ("inspection", "inspection"),
    "preventive": ("preventive work", "entretien préventif"),
    "repair": ("repair", "réparation"),
    "defect": ("defect", "défaut"),
    "failure": ("failure", "panne"),
    "no data": ("no data", "aucune donnée"),
    "median": (" (fleet median {})", " (médiane du parc {})"),
    "commonest": (" (most wagons: {})", " (le plus courant : {})"),
    "summary": (
        "Wagon {wagon}: {risk} risk of failure within {days} days (fleet {fleet}).",
        "Wagon {wagon} : risque de panne de {risk} sous {days} jours (parc {fleet}).",
    ),
    "main reason": (" Main reason: {}.", " Raison principale : {}."),
    "moved": ("{label} went from {before} to {value}", "{label} : de {before} à {value}"),
    "event": (" on new events", " après de nouveaux événements"),
    "time": (" as time passed", " avec le temps"),
    "interaction": (
        "{label} is unchanged, but weighs differently with the rest",
        "{label} : valeur inchangée, mais poids différent avec le reste",
    ),
    "model": ("a new model", "un nouveau modèle"),
    "other": ("all other features", "toutes les autres variables"),
    "action": (
        "{work} (cost {cost}): the model estimates a risk of {risk} afterwards",
        "{work} (coût {cost}) : le modèle estime ensuite le risque à {risk}",
    ),
    "clears": (
        "By the model's estimate, this work would clear the alert: {}.",
        "Selon l’estimation du modèle, ces travaux lèveraient l’alerte : {}.",
    ),
    "none clears": (
        "By the model's estimate, no listed work would clear the alert.",
        "Selon l’estimation du modèle, aucun des travaux prévus ne lèverait l’alerte.",
    ),
    "overdue": ("its next report is overdue", "sa prochaine mesure est en retard"),
    "stale": ("its feed has gone silent", "sa source ne transmet plus"),
    "implausible": ("{} is not believable", "{} n’est pas plausible"),
    "out_of_range": ("{} is outside the training range", "{} est hors de la plage d’apprentissage"),
    "unseen_category": ("{} was never seen in training", "{} est absent de l’apprentissage"),
    "missing": ("missing, as it never was in training", "valeur absente, jamais à l’apprentissage"),
    "judged on": ("; judged on {}", " ; jugé sur {}"),
}
_FRENCH_DIGITS = str.maketrans({",": "\u202f", ".": ","})


class Wording:
    def __init__(self, model: RiskModel, language: Language | None = None) -> None:
        self.language: Language = language or model.fleet.conventions.language
        self._french = self.language == "fr"
        self.phrases = {key: pair[self._french] for key, pair in _PHRASES.items()}
        self.features = list(model.fleet.features.values())
        self.labels = [self.label(feature.label) or self._default_label(feature) for feature in self.features]
        self._is_category = [feature.is_category for feature in self.features]
        self._forms = [
            (feature.counted, f" {feature.unit}" if feature.unit else "") for feature in self.features
        ]
        self._known = {category_key(w): w for given in model.card.inputs.values() for w in given.categories}
        self.usual = self.values(model.coding.typical.tolist(), {})
        self._points = lru_cache(maxsize=1024)(self._spell_points)
        besides = [
            ""
            if usual is None
            else self.phrases["commonest" if category else "median"].format(self.value(j, usual))
            for j, (usual, category) in enumerate(zip(self.usual, self._is_category, strict=True))
        ]
        # What comes before and after a feature's value: when it has none, and when it has one.
        self._frames = [
            (
                named := (label + self.phrases["colon"], beside),
                ("", f" {label}{beside}") if feature.counted and not feature.unit else named,
            )
            for feature, label, beside in zip(self.features, self.labels, besides, strict=True)
        ]

    def label(self, label: Label) -> str | None:
        return (
            label.get(self.language, next(iter(label.values()), None)) if isinstance(label, dict) else label
        )

    def values(self, row: list[float], words: Mapping[float, str]) -> list[Value]:
        """A row of features as messages give it: categories as text, and None for what is missing."""
        return [
            None if value != value else (words.get(value) or self._known.get(value)) if category else value
            for value, category in zip(row, self._is_category, strict=True)
        ]

    def number(self, value: float) -> str:
        """Three significant digits, but every digit of a whole number."""
        if abs(value) >= 100 or not value % 1:
            text = f"{value:,.0f}"
        else:
            decimals = min(2 - math.floor(math.log10(abs(value))), 12)
            text = f"{value:.{decimals}f}".rstrip("0").rstrip(".") if decimals else f"{value:.0f}"
        return text.translate(_FRENCH_DIGITS) if self._french else text

    def percent(self, risk: float) -> str:
        return self.phrases["percent"].format(self.number(round(100 * risk, 1 if risk < 0.1 else 0)))

    def value(self, j: int, value: Value) -> str:
        if value is None or isinstance(value, str):
            return value or self.phrases["no data"]
        counted, unit = self._forms[j]
        if counted:
            value = round(value) if abs(value) >= 2 else round(value, 1)
        return self.number(value) + unit

    def fact(self, j: int, value: Value) -> str:
        """Such as "312 days since the last intervention (fleet median 95)"."""
        before, after = self._frames[j][value is not None]
        return before + self.value(j, value) + after

    def with_points(self, text: str, points: float) -> str:
        return text + self._points(round(points) if abs(points) >= 9.95 else round(points, 1))

    def _spell_points(self, points: float) -> str:
        size = abs(points)
        amount = f"{size:g}".replace(".", ",") if self._french else f"{size:g}"
        sign = "" if not size else "+" if points > 0 else "-"
        single = size < 2 if self._french else size == 1
        return f"{self.phrases['colon']}{sign}{amount} point{'' if single else 's'}"

    def _default_label(self, feature: Feature) -> str:
        keys = {k: v.replace("_", " ") for k, v in feature if isinstance(v, str)}
        keys["days"] = self.number(getattr(feature, "days", 0))
        if isinstance(feature, Filter):
            kinds = self.phrases["or"].join(self.phrases[kind] for kind in feature.kind)
            details = ", ".join(self.phrases["or"].join(w) for w in (feature.component, feature.code) if w)
            keys["work"] = (kinds or self.phrases["any work"]) + (f" ({details})" if details else "")
        return feature.phrases[self._french].format(**keys)
