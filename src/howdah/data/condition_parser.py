"""Parsing an SQL condition that may come from a network client.

SQLGlot only builds a syntax tree. It is given only the tokens of conditions, so it never enters its
rules for statements and types, some of which backtrack exponentially.
"""

from itertools import accumulate, pairwise
from typing import ClassVar

from sqlglot import exp
from sqlglot.errors import ParseError, TokenError
from sqlglot.parser import Parser
from sqlglot.tokenizer_core import Token, TokenType
from sqlglot.tokens import Tokenizer

from howdah.core import limits
from howdah.core.messages import quote_text

_FUNCTION_NAMES = ("ABS", "ARRAY_CONTAINS", "COALESCE", "CONTAINS", "LENGTH", "LOWER", "UPPER")
_WORDS = ("AND", "BETWEEN", "FALSE", "ILIKE", "IN", "IS", "LIKE", "NOT", "NULL", "OR", "TRUE")
_SYMBOLS = ("=", "==", "!=", "<>", "<", "<=", ">", ">=", "+", "-", "*", "/", "(", ")", ",")
_TOKEN_TYPES = {
    text: (Tokenizer.KEYWORDS | Tokenizer.SINGLE_TOKENS)[text] for text in (*_WORDS, *_SYMBOLS)
}
_OPERAND_TYPES = {TokenType.STRING, TokenType.NUMBER, TokenType.IDENTIFIER, TokenType.VAR}
_ALLOWED_TYPES = {*_TOKEN_TYPES.values(), *_OPERAND_TYPES}
_DEPTH_CHANGES = {TokenType.L_PAREN: 1, TokenType.R_PAREN: -1}
_LEAF_NODES = (exp.Column, exp.Identifier, exp.Literal, exp.Boolean, exp.Null, exp.Paren)


class ConditionError(Exception):
    """The cause of an invalid condition, as a clause."""


class _ConditionTokenizer(Tokenizer):
    """Any word but those in _WORDS is a name, so a column may be called `order` or `desc`."""

    KEYWORDS: ClassVar = _TOKEN_TYPES
    IDENTIFIERS: ClassVar = ['"', "`"]


def parse_condition(text: str) -> exp.Expr:
    """Return the syntax tree of `text`, within the limits of length, nesting and operations."""
    _check_limit(len(text), limits.MAX_CONDITION_LENGTH, "characters")
    try:
        text.encode()
        tokens = _prepare_tokens(_ConditionTokenizer().tokenize(text))
        tree = Parser().parse(tokens, text)[0]
    except UnicodeError:
        raise ConditionError("it is not valid Unicode") from None
    except TokenError:
        raise ConditionError("a quote or a comment is not closed") from None
    except ParseError as error:
        if isinstance(error.__cause__, RecursionError):
            raise ConditionError("its operators are nested too deeply") from None
        near = error.errors[0]["highlight"] if error.errors else text
        raise ConditionError(f"there is a syntax error near {quote_text(near)}") from None
    assert tree
    operation_count = sum(not _is_leaf(node) for node in tree.walk())
    _check_limit(operation_count, limits.MAX_CONDITION_OPERATIONS, "operations")
    return tree


def _is_leaf(node: exp.Expr) -> bool:
    return isinstance(node, _LEAF_NODES) or (
        isinstance(node, exp.Neg) and isinstance(node.this, exp.Literal)
    )


def _check_limit(count: int, limit: int, noun: str) -> None:
    if count > limit:
        raise ConditionError(f"it has {count:,} {noun}, and the limit is {limit:,}")


def _prepare_tokens(tokens: list[Token]) -> list[Token]:
    """Refuse what no condition has, and quote the column names."""
    if not tokens:
        raise ConditionError("it is empty")
    depth = max(accumulate(_DEPTH_CHANGES.get(token.token_type, 0) for token in tokens))
    _check_limit(depth, limits.MAX_CONDITION_DEPTH, "nested parentheses")
    prepared: list[Token] = []
    for token, following in pairwise([*tokens, Token(TokenType.R_PAREN, "")]):
        kind, word, next_kind = token.token_type, token.text.upper(), following.token_type
        if (
            kind == TokenType.VAR
            and word in ("DATE", "TIMESTAMP")
            and next_kind == TokenType.STRING
        ):
            continue  # the other operand gives the text its type
        if kind == TokenType.DOT and next_kind == TokenType.NUMBER:
            following.text = f"0.{following.text}"
            continue
        if kind not in _ALLOWED_TYPES:
            raise ConditionError(f"{quote_text(token.text)} is not allowed")
        if kind == TokenType.VAR and word == "SELECT":
            raise ConditionError("a subquery is not allowed")
        if kind in _OPERAND_TYPES and prepared and prepared[-1].token_type in _OPERAND_TYPES:
            raise ConditionError(f"an operator is missing before {quote_text(token.text)}")
        if kind == TokenType.COMMA and next_kind in (TokenType.COMMA, TokenType.R_PAREN):
            raise ConditionError("a value is missing after a comma")
        if kind in _OPERAND_TYPES and next_kind == TokenType.L_PAREN:
            if word not in _FUNCTION_NAMES:
                raise ConditionError(
                    f"the function {quote_text(token.text)} is not allowed; the functions are "
                    + ", ".join(_FUNCTION_NAMES)
                )
        elif kind == TokenType.VAR:
            token.token_type = TokenType.IDENTIFIER
        prepared.append(token)
    return prepared
