"""Evaluating an SQL condition on a catalog's attributes, with SQL's three-valued logic.

A syntax node without a case here is refused, so a condition can only compute on attributes.
"""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from itertools import chain

import numpy as np
import polars as pl
from sqlglot import exp

from howdah.core import limits
from howdah.core.errors import UsageError
from howdah.core.messages import OptionRef, quote_text
from howdah.core.sparse import Array
from howdah.data.catalog import Catalog
from howdah.data.condition_parser import ConditionError, parse_condition
from howdah.data.condition_values import (
    Operand,
    convert_operands,
    create_literal,
    parse_number,
    require_kind,
)

type _Operator = Callable[[pl.Series, pl.Series], pl.Series]

_COMPARISONS: dict[type, _Operator] = {
    exp.EQ: operator.eq,
    exp.LT: operator.lt,
    exp.LTE: operator.le,
    exp.GT: operator.gt,
    exp.GTE: operator.ge,
}
_ARITHMETIC: dict[type, _Operator] = {
    exp.Add: operator.add,
    exp.Sub: operator.sub,
    exp.Mul: operator.mul,
    exp.Div: operator.truediv,
}
_TEXT_FUNCTIONS: dict[type, Callable[[pl.Series], pl.Series]] = {
    exp.Lower: lambda texts: texts.str.to_lowercase(),
    exp.Upper: lambda texts: texts.str.to_uppercase(),
    exp.Length: lambda texts: texts.str.len_chars().cast(pl.Int64),
}
_WILDCARDS = {"%": ".*", "_": "."}


def evaluate_condition(catalog: Catalog, text: str, option_name: str) -> Array:
    """Mark the items for which `text` is true. Any fault in it is a UsageError."""
    try:
        mask = _Evaluator(catalog, option_name).evaluate_truth(parse_condition(text))
    except ConditionError as error:
        raise UsageError(
            t"{OptionRef(option_name)} cannot use {quote_text(text)}: {error}.", value=text
        ) from None
    return np.broadcast_to(mask.fill_null(False).to_numpy(), len(catalog.item_ids)).copy()


@dataclass
class _Evaluator:
    """Each result has a value for each item, or one value for all."""

    catalog: Catalog
    option_name: str
    text_scan_count: int = 0

    def evaluate_truth(self, node: exp.Expr) -> pl.Series:
        return require_kind(self.evaluate_node(node), "boolean").cast(pl.Boolean)

    def evaluate_node(self, node: exp.Expr) -> Operand:
        match node:
            case exp.Paren():
                return self.evaluate_node(node.this)
            case exp.Column():
                return self._get_column(node.name)
            case exp.Literal():
                return create_literal(
                    node.this if node.is_string else parse_number(node.this), node.this
                )
            case exp.Neg(this=exp.Literal(is_string=False) as literal):
                return create_literal(parse_number(f"-{literal.this}"), f"-{literal.this}")
            case exp.Boolean() | exp.Null():
                return create_literal(node.this, str(node.this).lower())
        return Operand(self._compute_values(node), "an expression")

    def _compute_values(self, node: exp.Expr) -> pl.Series:
        values = self._compute_positive(node)
        return ~values if node.args.get("negate") else values

    def _compute_positive(self, node: exp.Expr) -> pl.Series:
        evaluate = self.evaluate_node
        match node:
            case exp.And():
                return self.evaluate_truth(node.this) & self.evaluate_truth(node.expression)
            case exp.Or():
                return self.evaluate_truth(node.this) | self.evaluate_truth(node.expression)
            case exp.Not():
                return ~self.evaluate_truth(node.this)
            case exp.NEQ():
                return ~self._compare(operator.eq, evaluate(node.this), evaluate(node.expression))
            case _ if compare := _COMPARISONS.get(type(node)):
                return self._compare(compare, evaluate(node.this), evaluate(node.expression))
            case exp.Between():
                value, low, high = (evaluate(node.args[key]) for key in ("this", "low", "high"))
                return self._test_values(
                    value,
                    lambda v: (
                        self._compare(operator.ge, v, low) & self._compare(operator.le, v, high)
                    ),
                    low,
                    high,
                )
            case exp.In() if isinstance(column := node.args.get("field"), exp.Column):
                return self._compare(operator.eq, evaluate(column), evaluate(node.this))
            case exp.In() if node.expressions:
                return self._test_membership(evaluate(node.this), node.expressions)
            case exp.Is(expression=exp.Null()):
                value = evaluate(node.this)
                if value.kind == "list":
                    return value.values.list.len().fill_null(0) == 0
                return value.values.is_null()
            case exp.Is(expression=exp.Boolean() as expected):
                return (self.evaluate_truth(node.this) == bool(expected.this)).fill_null(False)
            case exp.Like() | exp.ILike():
                pattern = _convert_pattern(_get_short_text(node.expression))
                return self._match_texts(evaluate(node.this), pattern, isinstance(node, exp.ILike))
            case exp.Contains() | exp.ArrayContains() if (
                sum(1 for _ in node.iter_expressions()) == 2
            ):
                value, text = evaluate(node.this), _get_short_text(node.expression)
                if value.kind == "list" or isinstance(node, exp.ArrayContains):
                    return self._compare(operator.eq, value, evaluate(node.expression))
                return self._match_texts(value, pl.escape_regex(text), False)
            case exp.Coalesce():
                return self._coalesce_values([node.this, *node.expressions])
            case exp.Neg():
                return self._evaluate_number(node.this) * -1
            case exp.Abs():
                return self._evaluate_number(node.this).abs()
            case _ if combine := _ARITHMETIC.get(type(node)):
                result = combine(*map(self._evaluate_number, (node.this, node.expression)))
                is_finite = result.is_finite().fill_null(True)  # a division by 0 is null
                return result if is_finite.all() else result.set(~is_finite, None)
            case _ if (function := _TEXT_FUNCTIONS.get(type(node))) and not node.args.get("binary"):
                self._count_text_scan()
                return function(require_kind(evaluate(node.this), "text").cast(pl.String))
            case exp.Alias():
                raise ConditionError(f"an operator is missing before {quote_text(node.alias)}")
        raise ConditionError(f"{quote_text(node.sql())} is not a supported expression")

    def _get_column(self, name: str) -> Operand:
        values = self.catalog.get_attribute(name, self.option_name)
        return Operand(values, f"the column {quote_text(values.name)}")

    def _evaluate_number(self, node: exp.Expr) -> pl.Series:
        pair = self.evaluate_node(node), create_literal(0.0, "0.0")
        return convert_operands(*pair, False, self._count_text_scan)[0].cast(pl.Float64)

    def _compare(self, compare: _Operator, left: Operand, right: Operand) -> pl.Series:
        if left.kind == "list":
            return self._test_values(left, lambda v: self._compare(compare, v, right), right)
        if right.kind == "list":
            return self._test_values(right, lambda v: self._compare(compare, left, v), left)
        return compare(
            *convert_operands(left, right, compare is operator.eq, self._count_text_scan)
        )

    def _test_values(
        self, operand: Operand, test: Callable[[Operand], pl.Series], *arguments: Operand
    ) -> pl.Series:
        """Apply `test` to `operand`. A list passes if any of its elements does."""
        if operand.kind != "list":
            return test(operand)
        if any(argument.spellings is None for argument in arguments):
            raise ConditionError(f"{operand.label} holds lists, which compare only with constants")
        index = self.catalog.index_attribute(operand.values.name, self.option_name)
        is_match = test(Operand(index.values, operand.label, ignores_case=True))
        return pl.Series(index.mark_items(is_match.fill_null(False).to_numpy()))

    def _test_membership(self, operand: Operand, nodes: list[exp.Expr]) -> pl.Series:
        members = [self.evaluate_node(node) for node in nodes if not node.find(exp.Column)]
        if len(members) < len(nodes) or any(member.spellings is None for member in members):
            raise ConditionError("the list after IN may hold only constants")

        def test_membership(value: Operand) -> pl.Series:
            results = [pl.Series([None], dtype=pl.Boolean)] * any(m.kind == "null" for m in members)
            for group in _group_constants(members):
                values, constants = convert_operands(value, group, True, self._count_text_scan)
                results.append(values.is_in(constants.implode()))
            return reduce(operator.or_, results)

        return self._test_values(operand, test_membership)

    def _match_texts(self, operand: Operand, pattern: str, ignores_case: bool) -> pl.Series:
        def match_texts(value: Operand) -> pl.Series:
            self._count_text_scan()
            texts = value.values if value.values.dtype == pl.Int64 else require_kind(value, "text")
            texts, is_folded = texts.cast(pl.String), ignores_case or value.ignores_case
            if not is_folded and re.fullmatch(r"\^[\w ]+", pattern):
                return texts.str.starts_with(pattern[1:])  # a quarter of the time
            return texts.str.contains(("(?si)" if is_folded else "(?s)") + pattern)

        return self._test_values(operand, match_texts)

    def _coalesce_values(self, nodes: list[exp.Expr]) -> pl.Series:
        if len(nodes) != 2:
            raise ConditionError("COALESCE takes two arguments")
        for node in nodes:
            if node.unnest().is_string:
                _get_short_text(node.unnest())
        first, second = map(self.evaluate_node, nodes)
        values, fallback = convert_operands(first, second, False, self._count_text_scan)
        return pl.select(pl.coalesce(pl.lit(values), pl.lit(fallback))).to_series()

    def _count_text_scan(self) -> None:
        self.text_scan_count += 1
        if self.text_scan_count > limits.MAX_CONDITION_TEXT_SCANS:
            raise ConditionError(
                f"it scans text more often than the limit of {limits.MAX_CONDITION_TEXT_SCANS}"
            )


def _group_constants(constants: list[Operand]) -> list[Operand]:
    """Combine the non-null constants of each type, so that each group takes one pass."""
    groups: dict[pl.DataType, list[Operand]] = {}
    for constant in constants:
        if constant.kind != "null":
            groups.setdefault(constant.values.dtype, []).append(constant)
    return [
        Operand(
            pl.concat(member.values for member in group),
            group[0].label if len(group) == 1 else "the list after IN",
            tuple(chain.from_iterable(member.spellings or () for member in group)),
        )
        for group in groups.values()
    ]


def _get_short_text(node: exp.Expr) -> str:
    if not node.is_string:
        raise ConditionError(
            f"expected a text in single quotes instead of {quote_text(node.sql())}"
        )
    if len(node.name) > limits.MAX_CONDITION_PATTERN_LENGTH:
        raise ConditionError(
            f"a pattern or a function's text has {len(node.name):,} characters, and the limit is "
            f"{limits.MAX_CONDITION_PATTERN_LENGTH}"
        )
    return node.name


def _convert_pattern(pattern: str) -> str:
    """Convert a LIKE pattern to a regular expression, which Polars matches in linear time."""
    if sum(map(pattern.count, _WILDCARDS)) > limits.MAX_CONDITION_WILDCARDS:
        raise ConditionError(
            f"a pattern has more wildcards than the limit of {limits.MAX_CONDITION_WILDCARDS}"
        )
    parts = re.split("([%_])", pattern.strip("%"))
    body = "".join(_WILDCARDS.get(part) or pl.escape_regex(part) for part in parts)
    return "^" * (not pattern.startswith("%")) + body + "$" * (not pattern.endswith("%"))
