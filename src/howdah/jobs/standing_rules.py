"""Rules that `fit` or `serve` attach to a model."""

from dataclasses import replace

import numpy as np

from howdah.core.ids import IdMap
from howdah.core.option_schema import ParsedOptions
from howdah.core.options import ModelOptions, RuleOptions
from howdah.data.catalog import Catalog
from howdah.models.model import FittedModel
from howdah.models.parameters import ModelParameters
from howdah.models.queries import warn_unknown_items
from howdah.models.ranking.constraints import evaluate_rules, get_standing_constraints
from howdah.models.rule_set import NO_RULES, RuleSet, read_rule_set


def read_standing_rules(options: ParsedOptions, items: IdMap, catalog: Catalog | None) -> RuleSet:
    """Read and validate the rules, which needs no fitted model."""
    items = IdMap(catalog.item_ids) if catalog else items
    rules = read_rule_set(options[RuleOptions], items.texts)
    if rules != NO_RULES:
        parameters = ModelParameters(ModelOptions(), items, np.ones(len(items)), catalog=catalog)
        warn_unknown_items(parameters, evaluate_rules(parameters, rules)[1])
    return rules


def add_standing_rules(model: FittedModel, rules: RuleSet) -> FittedModel:
    """Return a model whose standing rules, old and new, are all valid for its catalog."""
    if rules != NO_RULES:
        standing_rules = *model.parameters.standing_rules, rules
        model = replace(model, parameters=replace(model.parameters, standing_rules=standing_rules))
    get_standing_constraints(model.parameters)
    return model
