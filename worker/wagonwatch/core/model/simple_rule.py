"""The risk by the best rule on one feature, against which a model is measured."""

import numpy as np

from wagonwatch.core.config.fleet import FleetConfig
from wagonwatch.core.events.batch import Floats
from wagonwatch.core.model.card import Rule
from wagonwatch.core.spelling import category_key


def rule_risk(rule: Rule, fleet: FleetConfig, values: Floats) -> Floats:
    column = values[:, fleet.feature_names.index(rule.feature)]
    if rule.direction is None:
        risks = dict(zip(map(category_key, rule.categories), rule.risks, strict=True))
        keys, which = np.unique(column, return_inverse=True)
        return np.array([risks.get(key, rule.missing_risk) for key in keys])[which]
    stepped = np.array(rule.risks)[np.searchsorted(rule.steps, column, "right")]
    return np.where(np.isnan(column), rule.missing_risk, stepped)
