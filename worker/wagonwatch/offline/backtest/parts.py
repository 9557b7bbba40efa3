"""How good each part's risk and each horizon's was over a backtest's period."""

from dataclasses import replace

from wagonwatch.adapters import charts
from wagonwatch.adapters.shares.timelines import Timelines
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.offline.backtest.facts import Facts
from wagonwatch.offline.training import further_quality as quality
from wagonwatch.offline.training.further_quality import Json
from wagonwatch.offline.training.outcomes import FailureHistory
from wagonwatch.offline.training.schedule import plan_snapshots
from wagonwatch.offline.training.table import label_at
from wagonwatch.offline.units import in_units_of


def judge_parts(model: RiskModel, timelines: Timelines, outcomes: FailureHistory, facts: Facts) -> Json:
    """They raise no alerts, so they are judged on snapshots whose horizons end within the period."""
    last = facts.end - facts.horizon
    if last <= facts.start or not (model.card.parts or model.card.outlook):
        return {}
    timelines = in_units_of(model, timelines.without_repeats())
    drawn, times, _ = plan_snapshots(model.fleet, timelines, facts.start, last, quick=True)
    table = label_at(model.fleet, drawn, times, replace(outcomes, end=facts.end))
    return quality.measure_further(model, table) if len(table) else {}


def parts_text(found: Json) -> list[str]:
    """A paragraph, or none."""
    return ["\n".join(quality.quality_lines(found))] if found else []


def parts_tables(found: Json) -> list[charts.Table]:
    if not found:
        return []
    cells = quality.quality_cells(found)
    return [charts.Table("Each part and horizon", quality.HEADER, cells, quality.quality_note(found))]
