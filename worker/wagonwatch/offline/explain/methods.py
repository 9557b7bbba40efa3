"""Three ways to share a risk out among features."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wagonwatch.core.alerts.reasons import points_per_log_odds
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.risk_model import RiskModel, to_risk
from wagonwatch.offline.insight.local import differs, lime, mean_with


class Shares(NamedTuple):
    """A row for each wagon. `base` and `contributions` are in the method's own units."""

    base: Floats
    contributions: Floats
    base_risk: Floats
    points: Floats
    fit: Floats | None = None


def exact(model: RiskModel, values: Floats, _background: Floats) -> Shares:
    contributions = model.explain(values, model.log_odds(values))
    return _from_log_odds(np.full(len(values), model.base_log_odds), contributions)


def kernel(model: RiskModel, values: Floats, background: Floats) -> Shares:
    """In probability, from the background's mean risk."""
    base = np.full(len(values), model.risk(background).mean())
    contributions = np.array([_kernel_row(model, row, background) for row in values])
    return Shares(base, contributions, base, 100 * contributions)


def local_linear(model: RiskModel, values: Floats, background: Floats) -> Shares:
    fits = [lime(model.log_odds, row, background) for row in values]
    base, contributions, fit = (np.array(part) for part in zip(*fits, strict=True))
    return _from_log_odds(base, contributions)._replace(fit=fit)


METHODS: dict[str, Callable[[RiskModel, Floats, Floats], Shares]] = {
    "treeshap": exact,
    "kernel": kernel,
    "lime": local_linear,
}


def _from_log_odds(base: Floats, contributions: Floats) -> Shares:
    scales = np.array([*map(points_per_log_odds, base, base + contributions.sum(axis=1))])
    return Shares(base, contributions, to_risk(base), contributions * scales[:, None])


def _kernel_row(model: RiskModel, row: Floats, background: Floats) -> Floats:
    """shap sees only which features are kept, so it never compares or averages a category or a NaN."""
    import shap

    # Sampling would give a little noise even to a feature that the model never reads.
    read = (model.explain(np.vstack([row, background])) != 0).any(axis=0)
    varying = np.flatnonzero(read & differs(row, background).any(axis=0))
    shares = np.zeros(len(row))

    def mean_risk(coalitions: Floats) -> Floats:
        kept = np.ones((len(coalitions), len(row)), bool)
        kept[:, varying] = coalitions > 0
        return mean_with(model.risk, row, background, kept)

    if len(varying):
        explainer = shap.KernelExplainer(mean_risk, np.zeros((1, len(varying))))
        # It draws from NumPy's global generator, and by default keeps only ten features.
        state = np.random.get_state()
        np.random.seed(0)
        try:
            shares[varying] = explainer.shap_values(np.ones(len(varying)), l1_reg=False, silent=True)
        finally:
            np.random.set_state(state)
    return shares
