"""The types of requests and replies.

pydantic validates requests. msgspec encodes replies, several times as fast as pydantic does, and
their class names are the schema names in /openapi.json.
"""

from collections.abc import Iterable
from typing import Annotated, Any, get_origin

from msgspec import Meta, Struct
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, create_model

from howdah.core import limits, types
from howdah.core.errors import UsageError
from howdah.core.option_schema import OptionField, get_option_fields
from howdah.core.options import ListOptions

Id = Annotated[str, Field(max_length=limits.MAX_ID_BYTES, coerce_numbers_to_str=True)]
Ids = Annotated[tuple[Id, ...], Field(max_length=limits.MAX_HTTP_IDS)]
Length = Annotated[int, Field(ge=1, le=limits.MAX_HTTP_LIST_LENGTH)]
UnknownItems = Annotated[list[str], Meta(description="Ids in the request that the model lacks.")]
SearchText = Annotated[str, Field(max_length=200)]


class Query(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)


def _wrap_single_value(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _split_boost(value: object) -> object:
    """A query string gives a pair as one text: `2 brand = 'Acme'`."""
    return value.strip().split(None, 1) if isinstance(value, str) else value


def _split_cap(value: object) -> object:
    return value.strip().rsplit(None, 1) if isinstance(value, str) else value


def _declare_rules(element: Any) -> Any:
    rules = Annotated[tuple[element, ...], Field(max_length=limits.MAX_REPEATED_RULES)]
    return Annotated[rules, BeforeValidator(_wrap_single_value)]


_RULE_TYPES = {
    "where": _declare_rules(str),
    "boost": _declare_rules(Annotated[tuple[float, str], BeforeValidator(_split_boost)]),
    "max_per": _declare_rules(Annotated[tuple[str, int], BeforeValidator(_split_cap)]),
}


def _convert_field(field: OptionField) -> Any:
    """An HTTP parameter is the library's option, with ids instead of files and lower limits."""
    kinds = field.alternatives
    annotation: Any = getattr(kinds[0], "__value__", kinds[0])  # an alias would need a $ref
    if field.name in _RULE_TYPES:
        annotation = _RULE_TYPES[field.name]
    elif types.IdSource in kinds or get_origin(kinds[-1]) is Iterable:
        annotation = Ids
    elif field.option.bounds:
        low, high = field.option.bounds
        high = limits.MAX_HTTP_LIST_LENGTH if high == limits.MAX_LIST_LENGTH else high
        annotation = Annotated[annotation, Field(ge=low, le=high)]
    annotation = annotation | None if field.default is None else annotation
    return annotation, Field(field.default, description=field.option.help)


_FIELDS = get_option_fields(ListOptions)
LIST_OPTION_NAMES = tuple(_FIELDS)


def build_list_options(values: Iterable[Any]) -> ListOptions:
    """`values` has an element for each of `LIST_OPTION_NAMES`."""
    return ListOptions(**dict(zip(LIST_OPTION_NAMES, values, strict=True)))


def create_options_type(fields: Iterable[OptionField]) -> Any:
    """Return a subclass of `Query` with those of `fields` that belong to `ListOptions`."""
    definitions = {field.name: _convert_field(field) for field in fields if field.name in _FIELDS}
    return create_model("ListOptions", __base__=Query, **definitions)


_ListOptions: Any = create_options_type(_FIELDS.values())


class ListQuery(_ListOptions):  # type: ignore[misc]
    n: Length = Field(ListOptions.n, description=_FIELDS["n"].option.help)
    explain: bool = Field(True, description="Give reasons. Omitting them is faster.")


class Person(Query):
    user: Id | None = Field(
        None, description="A user of the log. An unknown one gets popular items."
    )
    history: Ids = Field((), description="A new user's items, or items to add to the user's.")


def check_batch_has_no_user(body: Person) -> None:
    if body.user is not None or body.history:
        raise UsageError("Give batch, or user and history, not both.")


class RecommendQuery(ListQuery, Person):
    pass


class RecommendBody(RecommendQuery):
    batch: list[Person] | None = Field(
        None,
        max_length=limits.MAX_HTTP_BATCH_SIZE,
        description="Several users, instead of user and history.",
    )


class SimilarQuery(ListQuery):
    item: Id


class SearchQuery(Query):
    q: SearchText = Field("", description="Words that must all occur. Empty matches all.")
    n: Length = ListOptions.n
    category: Ids | None = None


class HistoryQuery(Query):
    user: Id
    n: Length = 100


class UsersQuery(Query):
    q: SearchText = Field("", description="Prefix of the ids.")
    n: Length = ListOptions.n


class HealthQuery(Query):
    model_config = ConfigDict(extra="ignore")  # probes add parameters to defeat caches


class Item(Struct, gc=False):
    item: str
    title: Annotated[str, Meta(description="The id, where there is no title.")]
    categories: list[str]


class Reason(Item):
    """A history item. For another kind, the title is the reason's text."""

    kind: Annotated[str, Meta(description="history, repeat, browsed, trending or content.")]
    contribution: Annotated[float, Meta(description="Its term of the score.")]


class Listed(Item):
    score: float
    rank: int
    because: Annotated[list[Reason], Meta(description="The largest terms of the score.")]
    fill: Annotated[
        bool, Meta(description="Whether this is a popular item with no personal signal.")
    ]


class Listing(Struct):
    items: list[Listed]
    unknown_user: bool
    unknown_items: UnknownItems


class Listings(Struct):
    lists: list[Listing]
    unknown_items: Annotated[
        list[str],
        Meta(description="Ids in the rules that the model lacks. A list names its history's."),
    ]


class Found(Struct):
    items: list[Item]


class Held(Item):
    value: float | None


class History(Struct):
    items: list[Held]
    total: int


class Users(Struct):
    users: list[str]


class About(Struct):
    model: str
    users: int
    items: int
    categories: list[str]


class Health(Struct):
    status: str
    loads: Annotated[int, Meta(description="How many times this worker has loaded a model.")]


class Problem(Struct):
    detail: str
