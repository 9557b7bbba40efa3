"""Each wagon's latest score, explained and written out."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from wagonwatch.core.events.batch import Ints
from wagonwatch.core.features.quality import ISSUES
from wagonwatch.core.features.reader import Inputs
from wagonwatch.core.model.risk_model import RiskModel, to_risk
from wagonwatch.core.model.scoring import ScoredBatch, Scoring
from wagonwatch.core.score_messages.json_template import PLACEHOLDER, JsonTemplate
from wagonwatch.core.state.record import join_rows
from wagonwatch.core.state.wagon_states import WagonStates
from wagonwatch_schemas.scores import SCORE_FORMAT

# The columns from which a score is filled in.
_ID, _AS_OF, _COUNT, _RISK, _NUMBERS, _WORDS, _CONTRIBUTIONS, _ISSUES = range(8)


@dataclass
class ScoreMessages:
    wagon_ids: list[str] = field(default_factory=list)
    risks: list[float] = field(default_factory=list)
    bodies: list[memoryview] = field(default_factory=list)
    retired: list[str] = field(default_factory=list)


def latest_scores(scoring: Scoring, states: WagonStates, batches: list[ScoredBatch]) -> ScoreMessages:
    if not batches:
        return ScoreMessages()
    inputs, log_odds = _joined(batches)
    slots = inputs.scores["slot"]
    # Each wagon's last row.
    rows = np.array(list(dict(zip(slots.tolist(), range(len(slots)), strict=True)).values()), np.int64)
    gone = inputs.scores["retired"][rows]
    retired, rows = [states.wagon_ids[slot] for slot in slots[rows[gone]].tolist()], rows[~gone]
    scores, reported, log_odds = inputs.scores.take(rows), inputs.reported.take(rows, axis=0), log_odds[rows]
    wagon_ids, risks = [states.wagon_ids[slot] for slot in scores["slot"].tolist()], to_risk(log_odds)
    template, numeric, categories = _template(scoring.model)
    doubts, names = scoring.doubts(inputs, rows), scoring.model.fleet.feature_names
    issues: list[dict[str, str]] = [{}] * len(rows)
    at, features = doubts.nonzero()
    for row, j, doubt in zip(at.tolist(), features.tolist(), doubts[at, features].tolist(), strict=True):
        issues[row] = issues[row] | {names[j]: ISSUES[doubt]}
    columns: list[Any] = [wagon_ids, scores["as_of"].astype("datetime64[us]"), scores["serial"].copy(), risks]
    columns += (
        reported.take(numeric, axis=1).ravel(),
        list(map(states.categories.get, reported.take(categories, axis=1).ravel().tolist())),
        scoring.model.explain(reported, log_odds).ravel(),
        issues,
    )
    return ScoreMessages(wagon_ids, risks.tolist(), template.fill(len(rows), columns), retired)


@lru_cache(maxsize=4)
def _template(model: RiskModel) -> tuple[JsonTemplate, Ints, Ints]:
    """With the places of the numeric features and of the categories."""
    cells = dict.fromkeys(model.fleet.features, PLACEHOLDER)
    message = {
        "format": SCORE_FORMAT,
        "wagon_id": PLACEHOLDER,
        "as_of": PLACEHOLDER,
        "model_id": model.model_id,
    }
    message |= {"event_count": PLACEHOLDER, "risk": PLACEHOLDER, "base_log_odds": model.base_log_odds}
    message |= {"features": cells, "contributions": cells, "data_quality": PLACEHOLDER}
    is_text = np.array([feature.is_category for feature in model.fleet.features.values()])
    sources = [_ID, _AS_OF, _COUNT, _RISK, *np.where(is_text, _WORDS, _NUMBERS)]
    sources += [*[_CONTRIBUTIONS] * len(cells), _ISSUES]
    return JsonTemplate(message, sources), np.flatnonzero(~is_text), np.flatnonzero(is_text)


def _joined(batches: list[ScoredBatch]) -> tuple[Inputs, np.ndarray]:
    if len(batches) == 1:
        return batches[0].inputs, batches[0].log_odds
    scores, *columns = zip(
        *((*vars(batch.inputs).values(), batch.log_odds) for batch in batches), strict=True
    )
    *inputs, log_odds = map(np.concatenate, columns)
    return Inputs(join_rows(scores), *inputs), log_odds
