"""What a column's name says about its role."""

import re
import unicodedata
from functools import cache, lru_cache
from typing import Literal

from howdah.io.inference import vocabulary as words

type Role = Literal["user", "item", "basket", "time", "position", "tag", "value", "event"]
type NamedRole = Role | Literal["title", "category", "flag", "scale"]

_ANNOTATION = re.compile(r"\(.*\)|\[.*\]|:\w+$")  # Rating (1-5), user_id:token
_WORD_BOUNDARY = re.compile(r"[\W_]+|(?<=[a-z])(?=[A-Z])")
_MAX_NAME_LENGTH = 200
_MAX_MATCHED_LENGTH = 40


def _build_affix_pattern(affixes: str, *noun_lists: str) -> str:
    """Match `user_id`, `id_usuario` and `code_du_client`."""
    return ";".join(
        f"{nouns} {affixes} s?;{affixes} (?:d[eiou]l?)? {nouns}" for nouns in noun_lists
    )


def _build_item_pattern(suffix: str) -> str:
    return f"{suffix};{words.ITEM_NOUNS} {suffix};{words.WEAK_ITEM_NOUNS} {suffix}"


_USER_ID = f"uid;{_build_affix_pattern(words.ID_WORDS, words.USER_NOUNS)}"
_ITEM_ID = (
    f"iid|isbn(?:1[03])?|asin|stockcode;{_build_affix_pattern(words.ID_WORDS, words.ITEM_NOUNS)}"
)
_BASKET_ID = "tid;" + _build_affix_pattern(
    words.ID_WORDS, words.BASKET_NOUNS, words.WEAK_BASKET_NOUNS
)
_RATING = f"{words.RATING_WORDS} (?:value|score|given|overall|stars|(?:outof|1to)?(?:5|10))?"
_QUANTITY = f"{words.QUANTITY_WORDS} (?:ordered|sold|purchased|bought)?"

# For each role, patterns of normalized names, from the strongest evidence to the weakest.
_NAME_PATTERNS: dict[NamedRole, tuple[str, ...]] = {
    "user": (
        _USER_ID,
        "users?",
        f"{words.USER_NOUNS} s?",
        f"{_build_affix_pattern(words.NAME_WORDS, words.USER_NOUNS)};"
        f"e?mail(?:address)?;{words.USER_NOUNS} e?mail(?:address)?",
        _build_affix_pattern(words.ID_WORDS, words.WEAK_USER_NOUNS),
        "(?:account|profile)(?:s|name)?|userpseudoid|u",
        f"{_build_affix_pattern(words.ID_WORDS, words.SESSION_NOUNS)};{words.SESSION_NOUNS}",
    ),
    "item": (
        _ITEM_ID,
        "items?",
        f"{_build_affix_pattern(words.ID_WORDS, words.MEDIA_NOUNS)};"
        f"{_build_item_pattern('sku(?:id|s)?')};lineitemsku|ean|upc|gtin|barcode|parentasin|артикул",
        f"{words.ITEM_NOUNS} s?|list",
        _build_affix_pattern(words.ID_WORDS, words.WEAK_ITEM_NOUNS),
        _build_affix_pattern(words.NAME_WORDS, words.ITEM_NOUNS, words.WEAK_ITEM_NOUNS, "lineitem")
        + ";title|titel|titre|título|titolo",
        "track(?:name|title)?",
        f"{words.MEDIA_NOUNS} (?:name|title)?;(?:item|product)?description",
        "(?:content|news|app|place|course|post|page|repo)s?|i",
    ),
    "basket": (_BASKET_ID, words.BASKET_NOUNS),
    "value": (
        f"(?:book|movie|user|item|product|star|review|my|your|overall)? {_RATING};"
        "(?:review)?overall|pref(?:erence)?",
        "(?:review|user|my|event|interaction|feedback)?(?:score|value|weight|strength)|votes?",
        f"(?:order|line|item|sales?|purchased?)? {_QUANTITY};units(?:sold)?|count|cnt|"
        "freq(?:uency)?|times(?:played|viewed|watched|bought|purchased|ordered)|"
        "(?:n|num|total)?(?:play|listen|view|click|purchase|visit)(?:s|count|cnt)",
        "hours(?:played)?|playtime(?:forever)?|minutes|amount",
    ),
    "scale": (words.WEAK_RATING_WORDS,),  # a value, if its cells are on a rating scale
    "flag": (  # a value, if its cells are booleans
        "(?:is|has|was|did)?(?:liked?|loved?|click(?:ed)?|purchased?|bought|watched|viewed|"
        "recommend(?:ed)?|favou?rited?|converted|positive|relevant|votedup|thumbsup)",
        "label|target|feedback|response|outcome|y",
    ),
    "time": (
        "(?:event|unix|unixreview)?(?:timestamp|datetime|time)(?:ms|utc)?|ts",
        f"{words.DATE_WORDS}|(?:event|order|invoice|purchase|transaction|created?|review|rated)"
        "(?:date|time|timestamp|datetime|at|on)",
        "[a-z]*(?:date|timestamp|datetime)[a-z]*|[a-z]+edat|[a-z]+edon|[a-z]+time|when|day",
    ),
    "position": (),  # such a name is often a display rank
    "event": (
        "(?:event|action|behaviou?r|interaction|activity|feedback)(?:type|name)?|aktion|ereignis|"
        "événement|evento|acción|событие|действие|行为(?:类型)?",
        "type|kind",
    ),
    "tag": ("tags?(?:name|value|text)?", "labels?|keywords?|hashtags?|tagid"),
    "title": (
        f"{_build_item_pattern('title')};{words.MEDIA_NOUNS} title",
        _build_item_pattern("name"),
        f"{words.MEDIA_NOUNS} name;(?:original|primary)title|label",
        "(?:item|product)?description",
    ),
    "category": (
        _build_item_pattern("(?:main)?(?:genre|categor(?:y|ie))s?(?:name)?"),
        "department|section|(?:product)?(?:type|group)|category(?:id|code)",
    ),
}
# Patterns that may follow other words, as in `hashed_user_id`. They rank after all of the above.
_QUALIFIED_PATTERNS: dict[NamedRole, tuple[str, ...]] = {
    "user": (_USER_ID,),
    "item": (f"{_ITEM_ID};sku",),
    "basket": (_BASKET_ID,),
    "value": (_RATING, _QUANTITY),
}
_AMOUNT = (
    f"{words.QUANTITY_WORDS}|units|play|listen|count|cnt|views|clicks|purchases|visits|hours|"
    "minutes|amount|^times[a-z]+(?:ed|ght)$"
)
_PLACEHOLDER = r"(?:unnamed|col(?:umn)?|field|var|[cfvx])?\d*|[a-hx-z]"


def normalize_name(name: str) -> str:
    """Remove case, spaces and punctuation: `User-ID` becomes `userid`."""
    return "".join(filter(str.isalnum, name.lower()))


def _remove_accents(text: str) -> str:
    if text.isascii():
        return text
    characters = unicodedata.normalize("NFKD", text)
    return unicodedata.normalize(
        "NFC", "".join(c for c in characters if not unicodedata.combining(c))
    )


@cache
def _compile_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(_remove_accents(pattern))


@lru_cache(maxsize=4096)
def split_name(name: str) -> tuple[str, ...]:
    """Return the normalized words: `Lineitem SKU` and `lineitemSku` give `lineitem`, `sku`."""
    text = _remove_accents(_ANNOTATION.sub("", name[:_MAX_NAME_LENGTH].replace("°", "o")))
    return tuple(word.lower() for word in _WORD_BOUNDARY.split(text) if word)


def match_name(pattern: str, name: str) -> bool:
    """`pattern` has alternatives separated by ";", each of regular expressions separated by " ".

    Thus each long word list is compiled once, which saves most of the startup time.
    """
    text = "".join(split_name(name))
    sequences = (sequence.split(" ") for sequence in pattern.split(";"))
    return len(text) <= _MAX_MATCHED_LENGTH and any(_match_parts(s, text) for s in sequences)


def _match_parts(parts: list[str], text: str) -> bool:
    first = _compile_pattern(parts[0])
    if len(parts) == 1:
        return bool(first.fullmatch(text))
    return bool(first.match(text)) and any(
        first.fullmatch(text, 0, end) and _match_parts(parts[1:], text[end:])
        for end in range(len(text) + 1)
    )


def has_word(pattern: str, name: str) -> bool:
    return any(_compile_pattern(pattern).fullmatch(word) for word in split_name(name))


@lru_cache(maxsize=4096)
def rank_name(role: NamedRole, name: str) -> int | None:
    """Return the strength of `name` as evidence for `role`, where 0 is strongest, or None."""
    patterns, name_words = _NAME_PATTERNS[role], split_name(name)
    if not any(map(str.isalpha, name)):
        return None
    for rank, pattern in enumerate(patterns):
        if match_name(pattern, name):
            return rank
    for start in range(1, len(name_words)):
        if match_name(words.ATTRIBUTE_QUALIFIERS, name_words[start - 1]):
            break
        for rank, pattern in enumerate(_QUALIFIED_PATTERNS.get(role, ()), len(patterns)):
            if match_name(pattern, "".join(name_words[start:])):
                return rank
    return None


def is_known_name(name: str) -> bool:
    """Return whether `name` is more likely a column's name than a cell of data."""
    if len(name) < 2 or (name[-1].isdigit() and not name.lower().startswith("isbn")):
        return False
    if " " in name:  # a title such as "Lone Star" is no qualified name
        name = "".join(split_name(name))
    roles = (role for role in _NAME_PATTERNS if role not in ("flag", "scale"))
    has_role = any(rank_name(role, name) is not None for role in roles)
    return has_role or normalize_name(name) == "id"


def is_placeholder(name: str) -> bool:
    """Match a name that a tool generates, such as `0`, `V1`, `_c0` or `column_2`."""
    return match_name(_PLACEHOLDER, name)


def is_amount(label: str) -> bool:
    """Return whether `label` names an additive value, such as a quantity or a play count."""
    name = _remove_accents(normalize_name(label)).replace("discount", "")
    return bool(_compile_pattern(_AMOUNT).search(name))


def is_rating(label: str) -> bool:
    """Return whether `label` names a rating scale, such as stars or a score."""
    pattern = f".* {_RATING};.*(?:score|overall);{words.WEAK_RATING_WORDS}"
    is_named = match_name(pattern, label) or has_word(words.RATING_WORDS, label)
    return is_named and not has_word(_AMOUNT, label)
