"""How good each part's risk and each horizon's was over a backtest's period."""

from dataclasses import replace

from wagonwatch.adapters import charts
from wagonwatch.adapters.files.timeline import without_repeats
from wagonwatch.core.events.batch import Events
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.offline.backtest.facts import Facts
from wagonwatch.offline.training import further_quality as quality
from wagonwatch.offline.training.further_quality import Json
from wagonwatch.offline.training.outcomes import FailureHistory
from wagonwatch.offline.training.schedule import plan_snapshots
from wagonwatch.offline.training.table import label_at


def judge_parts(model: RiskModel, events: Events, facts: Facts) -> Json:
    """They raise no alerts, so they are judged on snapshots whose horizons end within the period.

    Call this after the replay, since it changes `events`.
    """
    last = facts.end - facts.horizon
    if last <= facts.start or not (model.card.parts or model.card.outlook):
        return {}
    timeline = without_repeats(events, model.fleet.layout)
    outcomes = replace(FailureHistory.of(timeline), end=facts.end)
    timeline, times, _ = plan_snapshots(model.fleet, timeline, facts.start, last, quick=True)
    table = label_at(model.fleet, timeline, times, outcomes)
    return quality.measure_further(model, table) if len(table) else {}


def parts_text(found: Json) -> list[str]:
    """A paragraph, or none."""
    return ["\n".join(quality.quality_lines(found))] if found else []


def parts_tables(found: Json) -> list[charts.Table]:
    if not found:
        return []
    cells = quality.quality_cells(found)
    return [charts.Table("Each part and horizon", quality.HEADER, cells, quality.quality_note(found))]
