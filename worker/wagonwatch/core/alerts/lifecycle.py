"""When an alert is raised, updated and resolved."""

from dataclasses import dataclass

from wagonwatch.core.alerts.state import AlertState
from wagonwatch.core.model.card import logit, sigmoid
from wagonwatch.core.model.risk_model import RiskModel
from wagonwatch.core.times import DAY, FOREVER, to_micros
from wagonwatch_schemas.alerts import Change, Resolution, Severity, Status, Step
from wagonwatch_schemas.control import Close, OperatorAction, Shelve


@dataclass(frozen=True, slots=True)
class Transition:
    """A step in an alert's life. Each one is a message."""

    step: Step
    status: Status
    severity: Severity
    change: Change | None = None
    resolution: Resolution | None = None
    shelved_until: int = FOREVER
    action: OperatorAction | None = None


class Lifecycle:
    def __init__(self, model: RiskModel) -> None:
        limits = model.card.thresholds
        self.raise_at = limits.raise_at
        self.clear_at = limits.clear_at
        self.critical_at = limits.critical_at
        # Critical has as wide a dead band as warning, in log-odds.
        self.ease_at = sigmoid(logit(self.critical_at) - logit(self.raise_at) + logit(self.clear_at))
        self.update_by = model.fleet.alerts.update_points / 100
        self.horizon = round(model.fleet.label.horizon_days * DAY)

    def on_score(
        self,
        alert: AlertState | None,
        risk: float,
        as_of: int,
        serial: int,
        retired: bool,
        failed_at: int,
    ) -> Transition | None:
        """`failed_at` is the time of the failure that this score follows, or NEVER."""
        if alert is None or not alert.is_open:
            return None if retired else self._while_clear(alert, risk, as_of, serial)
        if retired:
            return Transition("resolved", "resolved", alert.severity, resolution="retired")
        if failed_at >= alert.raised_at and serial > alert.serial:
            return Transition("resolved", "resolved", alert.severity, resolution="failed")
        if risk < self.clear_at:
            return Transition("resolved", "resolved", alert.severity, resolution="risk_fell")
        if alert.severity == "warning" and risk >= self.critical_at:
            return Transition("updated", "open", "critical", "escalated")
        severity: Severity = "warning" if risk < self.ease_at else alert.severity
        if alert.status == "shelved":
            if as_of < alert.shelved_until:
                return None
            return Transition("updated", "open", severity, "unshelved")
        if severity != alert.severity:
            return Transition("updated", alert.status, severity, "eased")
        if abs(risk - alert.risk) >= self.update_by:
            change: Change = "risk_rose" if risk > alert.risk else "risk_fell"
            return Transition("updated", alert.status, severity, change)
        return None

    def unlatches(self, alert: AlertState, risk: float, as_of: int) -> bool:
        """A closed alert stays closed until the risk clears, or the horizon that it spoke of has passed."""
        return risk < self.clear_at or as_of >= alert.as_of + self.horizon

    def _while_clear(
        self, alert: AlertState | None, risk: float, as_of: int, serial: int
    ) -> Transition | None:
        if risk < self.raise_at:
            return None
        severity: Severity = "critical" if risk >= self.critical_at else "warning"
        # An operator closed it, and only an escalation overrules them.
        if alert and alert.latched and (alert.severity, severity) != ("warning", "critical"):
            return None
        # The score that ended an alert with a failure does not raise the next one.
        if alert and alert.resolution == "failed" and (serial, as_of) == (alert.serial, alert.as_of):
            return None
        return Transition("raised", "open", severity)

    def on_action(self, alert: AlertState, action: OperatorAction) -> Transition | None:
        """The alert is open, and is the one that the action names."""
        if isinstance(action, Close):
            return Transition("resolved", "resolved", alert.severity, resolution="closed", action=action)
        if isinstance(action, Shelve):
            until = to_micros(action.until)
            if alert.shelved_until == until:
                return None
            return Transition("shelved", "shelved", alert.severity, shelved_until=until, action=action)
        if alert.status == "acknowledged":
            return None
        return Transition("acknowledged", "acknowledged", alert.severity, action=action)
