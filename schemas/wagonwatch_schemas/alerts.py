"""What Wagonwatch tells a fleet: an alert's messages, as structured CloudEvents 1.0."""

from typing import Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from wagonwatch_schemas.events import KindName

ALERT_FORMAT = 1
TYPE_PREFIX = "wagonwatch.alert."

Severity = Literal["warning", "critical"]
Status = Literal["open", "acknowledged", "shelved", "resolved"]
Resolution = Literal["repaired", "risk_fell", "failed", "retired", "closed"]
Change = Literal["escalated", "eased", "risk_rose", "risk_fell", "unshelved"]
Step = Literal["raised", "updated", "acknowledged", "shelved", "resolved"]
Issue = Literal["overdue", "stale", "implausible", "out_of_range", "unseen_category", "missing"]
Value = float | str | None


class Output(BaseModel):
    """Later releases may add fields, so readers keep those they do not know."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class WorkDone(Output):
    """The maintenance event behind a reason."""

    time: AwareDatetime
    kind: KindName
    component: str | None
    code: str | None
    event_id: str | None = Field(description="Null if the event had none, or one too long to keep.")


class Reason(Output):
    feature: str
    group: str | None
    value: Value
    usual: Value = Field(description="The training fleet's median, or its commonest category.")
    contribution: float = Field(description="The SHAP value, in log-odds.")
    points: float = Field(description="The contribution, scaled to percentage points of risk.")
    text: str
    event: WorkDone | None
    readings: list[str] = Field(
        [], description="For a feature over several readings, those that give its value."
    )
    definition: str | None = Field(None, description="A digest that changes when the feature is redefined.")


class Trigger(Output):
    """Something that holds an alert open."""

    type: str = Field(description="`model`, `rule` or `check`. Later releases may add types.")
    name: str = Field(description="`risk` for the model, a rule's name, or the feature to check.")
    text: str
    since: AwareDatetime
    false_since: AwareDatetime | None = Field(description="Set while a rule waits out its `hold_days`.")


class Visit(Output):
    """A wagon's maintenance events at one time, or under one id."""

    time: AwareDatetime
    lines: list[WorkDone]


class PartReason(Output):
    feature: str
    contribution: float = Field(description="The SHAP value, in the log-odds of the part's risk.")
    points: float = Field(description="The contribution, scaled to percentage points of the part's risk.")
    text: str | None = Field(None, description="Given for the three largest only.")


class Part(Output):
    """The risk that one component fails within the horizon."""

    component: str
    risk: float = Field(ge=0, le=1)
    log_odds: float
    base_log_odds: float
    fleet_risk: float = Field(description="The part's mean risk over the training fleet.")
    stands_out: bool | None = Field(
        None, description="On the first part only: whether its risk is twice the next one's or more."
    )
    reasons: list[PartReason] = Field(description="Every feature that has an effect, largest first.")


class Horizon(Output):
    days: float
    risk: float = Field(ge=0, le=1, description="The probability of failure within that many days.")


class Reference(Output):
    """The earlier score that `why_now` compares with."""

    as_of: AwareDatetime
    risk: float
    log_odds: float


class Movement(Output):
    feature: str | None = Field(description="Null for the model itself, and for all other features together.")
    cause: Literal["event", "time", "model", "interaction", "other"]
    before: Value
    value: Value
    change: float = Field(description="In log-odds. The changes add up to the move since `reference`.")
    points: float
    text: str
    readings: list[str] = Field([], description="As in a reason: those that give the present value.")


class Action(Output):
    """The model's estimate of what some work would do. It is not a proven effect."""

    work_orders: list[str]
    components: list[str]
    cost: float
    risk: float = Field(description="The risk that the model gives after the work.")
    clears: bool = Field(description="Whether that risk is under the clearing threshold.")
    text: str


class Doubt(Output):
    feature: str
    issue: Issue
    reported: Value = Field(description="The value that the data gives.")
    used: Value = Field(description="The value that the alert was judged on.")
    text: str


class UnitChange(Output):
    """A feed has changed its unit, across the fleet or on some wagons."""

    reading: str
    unit: str = Field(description="`°F`, `K`, a factor such as `×10` or `÷10`, or `original`.")


class HistoryEntry(Output):
    step: Step
    at: AwareDatetime
    risk: float
    severity: Severity
    change: Change | None = None
    news: list[str] = []
    triggers: list[str] = Field([], description="If they changed: `model`, `check` or `rule:NAME` for each.")
    by: str | None = None
    note: str | None = None
    action_id: str | None = None
    shelved_until: AwareDatetime | None = None
    finding: str | None = None
    reopens: str | None = Field(None, description="The id of the alert whose closing this takes back.")


class AlertData(Output):
    format: int = ALERT_FORMAT
    alert_id: str = Field(description="The same from `raised` to `resolved`.")
    wagon_id: str
    sequence: int = Field(ge=1, description="Counts all of this wagon's messages, with no gap.")
    as_of: AwareDatetime
    raised_at: AwareDatetime
    event_count: int = Field(description="How many of the wagon's events had been applied.")
    horizon_days: float
    model_id: str
    severity: Severity
    status: Status
    change: Change | None = Field(
        description="How an `updated` message changes the risk, severity or status."
    )
    news: list[str] = Field(
        [], description="What else it tells of: `triggers`, `work_done`, `feed_silent` or `feed_back`."
    )
    resolution: Resolution | None
    finding: str | None = Field(description="What the workshop found, once closed.")
    shelved_until: AwareDatetime | None
    summary: str
    advice: str | None
    attributes: dict[str, str | None]
    risk: float = Field(ge=0, le=1, description="The probability of failure within the horizon.")
    log_odds: float
    reported_risk: float = Field(description="The risk on the data as reported, bad inputs included.")
    base_log_odds: float
    base_risk: float
    fleet_risk: float = Field(description="The mean risk over the training fleet.")
    reasons: list[Reason] = Field(description="Every feature, largest effect first.")
    groups: dict[str, float] = Field(description="Points by feature group, highest first.")
    parts: list[Part] = Field([], description="Highest risk first.")
    outlook: list[Horizon] = Field([], description="Shortest horizon first. The risk never falls.")
    reference: Reference | None
    why_now: list[Movement]
    actions: list[Action]
    data_quality: list[Doubt]
    triggers: list[Trigger] = Field([], description="What holds the alert open, the most pressing first.")
    work_done: list[Visit] = Field([], description="The last ten visits since the alert was raised.")
    last_work_at: AwareDatetime | None = Field(None, description="The last repair or preventive work.")
    in_register: bool | None = Field(None, description="Null if the fleet reads no attribute.")
    unit_change: UnitChange | None = Field(None, description="Given if that change has led to this message.")
    history: list[HistoryEntry]


class Alert(Output):
    specversion: Literal["1.0"]
    id: str = Field(description="A hash of the content. A repeat has the same id and the same bytes.")
    source: str
    type: Literal[
        "wagonwatch.alert.raised",
        "wagonwatch.alert.updated",
        "wagonwatch.alert.acknowledged",
        "wagonwatch.alert.shelved",
        "wagonwatch.alert.resolved",
    ]
    subject: str = Field(description="The wagon id.")
    time: AwareDatetime
    datacontenttype: Literal["application/json"]
    data: AlertData
