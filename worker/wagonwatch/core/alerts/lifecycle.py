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
        self.raise_at, self.clear_at, self.critical_at = limits.raise_at, limits.clear_at, limits.critical_at
        # Critical has as wide a dead band as warning, in log-odds.
        self.ease_at = sigmoid(logit(self.critical_at) - logit(self.raise_at) + logit(self.clear_at))
        self.update_by = model.fleet.alerts.update_points / 100
        self.horizon = round(model.fleet.label.horizon_days * DAY)

    def on_score(
        self,
        alert_state: AlertState | None,
        risk: float,
        as_of: int,
        serial: int,
        retired: bool,
        failed_at: int,
    ) -> Transition | None:
        """`failed_at` is the time of the failure that this score follows, or NEVER."""
        if alert_state is None or not alert_state.is_open:
            return None if retired else self._while_clear(alert_state, risk, as_of, serial)
        if retired:
            return Transition("resolved", "resolved", alert_state.severity, resolution="retired")
        if failed_at >= alert_state.raised_at and serial > alert_state.serial:
            return Transition("resolved", "resolved", alert_state.severity, resolution="failed")
        if risk < self.clear_at:
            return Transition("resolved", "resolved", alert_state.severity, resolution="risk_fell")
        if alert_state.severity == "warning" and risk >= self.critical_at:
            return Transition("updated", "open", "critical", "escalated")
        severity: Severity = "warning" if risk < self.ease_at else alert_state.severity
        if alert_state.status == "shelved":
            return (
                Transition("updated", "open", severity, "unshelved")
                if as_of >= alert_state.shelved_until
                else None
            )
        if severity != alert_state.severity:
            return Transition("updated", alert_state.status, severity, "eased")
        if abs(risk - alert_state.risk) >= self.update_by:
            return Transition(
                "updated",
                alert_state.status,
                severity,
                "risk_rose" if risk > alert_state.risk else "risk_fell",
            )
        return None

    def unlatches(self, alert_state: AlertState, risk: float, as_of: int) -> bool:
        """A closed alert stays closed until the risk clears, or the horizon that it spoke of has passed."""
        return risk < self.clear_at or as_of >= alert_state.as_of + self.horizon

    def _while_clear(
        self, alert_state: AlertState | None, risk: float, as_of: int, serial: int
    ) -> Transition | None:
        if risk < self.raise_at:
            return None
        severity: Severity = "critical" if risk >= self.critical_at else "warning"
        if (
            alert_state
            and alert_state.latched
            and (alert_state.severity, severity) != ("warning", "critical")
        ):
            return None
        if (
            alert_state
            and alert_state.resolution == "failed"
            and (serial, as_of) == (alert_state.serial, alert_state.as_of)
        ):
            return None
        return Transition("raised", "open", severity)

    def on_action(self, alert_state: AlertState, action: OperatorAction) -> Transition | None:
        """The case is open, and is the one that the action names."""
        if isinstance(action, Close):
            return Transition(
                "resolved", "resolved", alert_state.severity, resolution="closed", action=action
            )
        if isinstance(action, Shelve):
            until = to_micros(action.until)
            same = alert_state.shelved_until == until
            return (
                None
                if same
                else Transition(
                    "shelved", "shelved", alert_state.severity, shelved_until=until, action=action
                )
            )
        if alert_state.status == "acknowledged":
            return None
        return Transition("acknowledged", "acknowledged", alert_state.severity, action=action)
