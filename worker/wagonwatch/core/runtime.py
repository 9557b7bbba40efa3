"""A model, ready to score wagons and to write their alerts."""

from collections.abc import Sequence

from wagonwatch.core.alerts.lifecycle import Lifecycle
from wagonwatch.core.alerts.writer import AlertWriter
from wagonwatch.core.languages import Language
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.model.scoring import Scoring
from wagonwatch.core.state.layout import REMEMBERED, Layout
from wagonwatch.core.state.wagon_states import WagonStates


class ModelRuntime:
    """All that follows from a model and a layout. The engines of one process can share it."""

    def __init__(
        self,
        model: RiskModel,
        layout: Layout | None = None,
        memos: Sequence[str] = (),
        remembered: int = REMEMBERED,
        language: Language | None = None,
    ) -> None:
        self.model = model
        self.scoring = Scoring(model, layout, memos, remembered)
        self.lifecycle = Lifecycle(model)
        self.writer = AlertWriter(self.scoring, language)

    def new_states(self) -> WagonStates:
        return WagonStates(self.scoring.layout)
