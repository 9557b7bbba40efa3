"""What training found out, beside the trees: calibration, thresholds and the shape of the data."""

import math
from typing import TYPE_CHECKING, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from wagonwatch.core.units.changes import Units
from wagonwatch_schemas.fields import Probability

if TYPE_CHECKING:
    from wagonwatch.core.config.fleet import Alerts

MODEL_FORMAT = 2
# Its file in a model folder.
CARD = "card.json"


def logit(risk: float) -> float:
    return math.log(risk / (1 - risk))


def sigmoid(log_odds: float) -> float:
    return 1 / (1 + math.exp(min(-log_odds, 700)))


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Calibration(_Part):
    """A line in log-odds, which leaves every explanation exact."""

    slope: PositiveFloat = 1
    intercept: float = 0


class Thresholds(_Part):
    raise_at: Probability
    clear_at: Probability
    critical_at: Probability

    @classmethod
    def around(cls, raise_at: float, given: "Alerts", fleet_risk: float = 0) -> Self:
        """Unless given, an alert clears at 40% of the odds that raise it, and is critical at three times.

        An ordinary wagon must be able to clear, so the clearing level stays above the fleet's mean risk.
        """
        raise_at = given.raise_at or raise_at
        log_odds = logit(raise_at)
        clearing = log_odds + math.log(0.4)
        if 0 < fleet_risk < raise_at:
            clearing = max(clearing, logit(fleet_risk) + (log_odds - logit(fleet_risk)) / 4)
        return cls(
            raise_at=raise_at,
            clear_at=given.clear_at or round(sigmoid(clearing), 12),
            critical_at=given.critical_at or round(sigmoid(log_odds + math.log(3)), 12),
        )


class InputProfile(_Part):
    """One feature over the training rows. A category, or one always missing, has no numbers."""

    # None in a model that learns nothing, and so expects nothing.
    missing_share: float | None
    low: float | None = None
    median: float | None = None
    high: float | None = None
    # A category's code is its place in this list.
    categories: list[str] = []
    commonest: str | None = None


class FeedProfile(_Part):
    """A reading, the distances or telemetry as a whole, over the training period."""

    stale_days: PositiveFloat
    low: float | None = None
    high: float | None = None
    # The values between which an ordinary wagon's reading swings.
    swing: tuple[float, float] | None = None


class Rule(_Part):
    """The best rule on one feature: what a planner could do with a sorted spreadsheet.

    The risk is `risks[i]` from `steps[i - 1]` up, or for a category that of `categories[i]`.
    """

    feature: str
    # The way in which the feature raises the risk. None for a category.
    direction: Literal["up", "down"] | None
    steps: list[float] = []
    categories: list[str] = []
    risks: list[float]
    # Also that of a category which is not listed.
    missing_risk: float


class Period(_Part):
    """Snapshots from `start` to `end`, both included. A failure counts once, however many rows see it."""

    start: str
    end: str
    rows: int
    failures: int


class FurtherCard(_Part):
    """A further model over the same inputs: of one component's failures, or of one step of the outlook."""

    # Starts the names of its files.
    prefix: str
    calibration: Calibration
    # Its mean risk over the rows that it learnt from.
    fleet_risk: float = Field(ge=0, le=1)
    failures: int
    # The features that it reads, and the learner's settings.
    features: list[str] = []
    settings: dict[str, Any] = {}


class ModelCard(_Part):
    # That of the folder from which the model was opened.
    format: int = MODEL_FORMAT
    kind: Literal["lightgbm", "ebm", "rules"] = "lightgbm"
    calibration: Calibration = Calibration()
    thresholds: Thresholds
    fleet_risk: float = Field(ge=0, le=1)
    # In the order of the model's columns, which need not be that of `fleet.toml`.
    inputs: dict[str, InputProfile]
    feeds: dict[str, FeedProfile] = {}
    # The changes of unit in its history, which training converted.
    units: Units = ()
    trained_until: str | None = None
    trained_on: Period | None = None
    # Where `metrics` were measured. They come from a trial model that was trained without this period.
    held_out: Period | None = None
    # Chosen on the same rows as the model. `metrics` are those of the rule chosen without `held_out`.
    rule: Rule | None = None
    # By component, and by the days of each horizon other than the label's.
    parts: dict[str, FurtherCard] = {}
    outlook: dict[float, FurtherCard] = {}
    threshold_basis: str = ""
    # How long a wagon counts as down after a failure, if its records show neither a repair nor running.
    down_days: PositiveFloat | None = None
    settings: dict[str, Any] = {}
    metrics: dict[str, Any] = {}
