"""The requests and replies of /together, /trending, /rank and /audience."""

from functools import lru_cache
from typing import Annotated, Any, Literal

import numpy as np
import polars as pl
from msgspec import Meta, Struct
from pydantic import Field

from howdah.core import limits, signatures
from howdah.core.errors import UsageError
from howdah.core.ids import normalize_id
from howdah.core.options import ListOptions, TogetherOptions, TrendingOptions
from howdah.models import queries
from howdah.models.ranking.ranker import RankedLists
from howdah.models.shop_queries import audience, together, trending
from howdah.models.shop_queries.candidates import CandidateRules, rank_for_user
from howdah.server import schemas
from howdah.server.handler import LazyListings, QueryHandler
from howdah.server.replies import list_unknown_items, round_float32

_CACHED_RESULTS = 16
_LIST_DEFAULTS = {name: getattr(ListOptions, name) for name in schemas.LIST_OPTION_NAMES}
_RequiredIds = Annotated[schemas.Ids, Field(min_length=1)]
_TogetherOptions: Any = schemas.create_options_type(signatures.MODEL_TOGETHER.iterate_fields())
_TrendingOptions: Any = schemas.create_options_type(signatures.MODEL_TRENDING.iterate_fields())
_RankOptions: Any = schemas.create_options_type(signatures.MODEL_RANK.iterate_fields())
_AudienceOptions: Any = schemas.create_options_type(signatures.MODEL_AUDIENCE.iterate_fields())


class TogetherQuery(_TogetherOptions):  # type: ignore[misc]
    item: _RequiredIds = Field(description="An item, or several for a cart.")
    min_count: int = Field(TogetherOptions.min_count, ge=1, le=limits.MAX_ROWS)
    sort: Literal["lift", "count", "confidence"] = TogetherOptions.sort


class TrendingQuery(_TrendingOptions):  # type: ignore[misc]
    window: str = Field(TrendingOptions.window, max_length=40, description="As in 24h or 30d.")
    rising: bool = Field(False, description="Order by growth over the previous window.")


class RankSubject(schemas.Person):
    candidates: schemas.Ids = Field((), description="The items to order.")


class RankQuery(_RankOptions, RankSubject):  # type: ignore[misc]
    explain: bool = Field(False, description="Give reasons.")


class RankBody(RankQuery):
    batch: list[RankSubject] | None = Field(
        None,
        max_length=limits.MAX_HTTP_BATCH_SIZE,
        description="Several users. One without candidates has those of the request.",
    )


class AudienceQuery(_AudienceOptions):  # type: ignore[misc]
    item: schemas.Id


class Companion(schemas.Item):
    rank: int
    count: Annotated[int, Meta(description="The number of baskets with both items.")]
    confidence: float
    lift: float
    cart_item: Annotated[str, Meta(description="The other item of the strongest pair.")]


class Companions(Struct):
    items: list[Companion]
    unknown_items: schemas.UnknownItems


class Trend(schemas.Item):
    score: Annotated[float, Meta(description="Distinct users or, with rising, their growth.")]
    rank: int


class Trends(Struct):
    items: list[Trend]
    unknown_items: schemas.UnknownItems


class AudienceMember(Struct, gc=False):
    user: str
    score: float
    rank: int
    fill: Annotated[bool, Meta(description="Whether the user is listed for activity alone.")]


class Audience(Struct):
    users: list[AudienceMember]
    unknown_items: schemas.UnknownItems


class ShopQueryHandler:
    """Shares the model, the item fields and the compiled rules of `handler`."""

    def __init__(self, handler: QueryHandler) -> None:
        self.handler, self._model = handler, handler.model
        self._get_candidate_rules = lru_cache(_CACHED_RESULTS)(self._compile_candidate_rules)
        self._trends: dict[tuple[Any, ...], Trends] = {}

    def complete_cart(self, query: TogetherQuery) -> Companions:
        """A cart may hold unknown items, unless all of its items are."""
        items, fields = self._model.parameters.items, self.handler.replies.item_fields
        cart, unknown_items = queries.resolve_items(items, query.item)
        if not cart:
            items.require_indices(pl.Series([normalize_id(query.item[0])]), "item")
        rules = self.handler.get_rules(_get_list_values(query), False, for_items=True)
        options = TogetherOptions(min_count=query.min_count, sort=query.sort)
        pairs = together.complete_cart(self._model, np.unique(cart), options, rules)
        measures = pairs.ranks, pairs.counts, pairs.confidences, pairs.lifts, fields[0, pairs.items]
        columns = *fields.take(pairs.companions, 1), *measures
        entries = map(Companion, *(column.tolist() for column in columns), strict=True)
        return Companions(list(entries), [*list_unknown_items(rules), *unknown_items])

    def has_trends(self, query: TrendingQuery) -> bool:
        return tuple(vars(query).values()) in self._trends

    def list_trends(self, query: TrendingQuery) -> Trends:
        key = tuple(vars(query).values())
        if (reply := self._trends.get(key)) is None:
            rules = self.handler.get_rules(_get_list_values(query), False, for_items=True)
            options = TrendingOptions(window=query.window, rising=query.rising)
            lists = trending.rank_trending_items(self._model, options, rules)
            fields = self.handler.replies.item_fields.take(lists.items[lists.mask], 1).tolist()
            entries = map(Trend, *fields, *_list_scores_and_ranks(lists), strict=True)
            reply = Trends(list(entries), list_unknown_items(rules))
            # A new dictionary replaces the old one, so threads need no lock.
            self._trends = dict([*self._trends.items(), (key, reply)][-4 * _CACHED_RESULTS :])
        return reply

    def rank_items(self, query: RankQuery) -> schemas.Listing:
        rules = self._get_candidate_rules(_get_list_values(query, "n", "offset"), query.explain)
        if "candidates" not in query.model_fields_set:
            raise UsageError("Give candidates, the items to order.")
        return self._rank_for(query, query, rules, list_unknown_items(rules.compiled))

    def rank_batch(self, body: RankBody) -> schemas.Listing | LazyListings:
        if body.batch is None:
            return self.rank_items(body)
        schemas.check_batch_has_no_user(body)
        count = sum(len(subject.candidates or body.candidates) for subject in body.batch)
        if count > limits.MAX_HTTP_BATCH_ITEMS:
            raise UsageError(
                f"A batch may have at most {limits.MAX_HTTP_BATCH_ITEMS:,} candidates."
            )
        rules = self._get_candidate_rules(_get_list_values(body, "n", "offset"), body.explain)
        lists = (self._rank_for(subject, body, rules, []) for subject in body.batch)
        return LazyListings(lists, list_unknown_items(rules.compiled))

    def find_audience(self, query: AudienceQuery) -> Audience:
        ids = pl.Series([normalize_id(query.item)])
        (item,) = self._model.parameters.items.require_indices(ids, "item").tolist()
        rules = self.handler.get_rules(_get_list_values(query), False)
        (index,) = audience.get_audience_indexes(self._model, rules).iterate()
        lists = index.rank_users(item, rules, query.offset, query.n, query.fill)
        users = index.users.texts.gather(lists.items[lists.mask]).to_list()
        columns = users, *_list_scores_and_ranks(lists), lists.is_fill[lists.mask].tolist()
        members = map(AudienceMember, *columns, strict=True)
        return Audience(list(members), list_unknown_items(rules))

    def _compile_candidate_rules(self, values: tuple[Any, ...], explain: bool) -> CandidateRules:
        options = schemas.build_list_options(values)
        return CandidateRules.from_options(self._model.parameters, options, explain=explain)

    def _rank_for(
        self,
        subject: RankSubject,
        query: RankQuery,
        rules: CandidateRules,
        unknown_items: list[str],
    ) -> schemas.Listing:
        result, unknown_candidates, tail = rank_for_user(
            self._model,
            rules,
            subject.user,
            subject.history,
            subject.candidates or query.candidates,
        )
        listing = self.handler.replies.build_listing(result, [*unknown_items, *unknown_candidates])
        listing.items += (
            schemas.Listed(item, item, [], 0.0, rank, [], True)
            for rank, item in enumerate(tail, len(listing.items) + 1)
        )
        listing.items = listing.items[query.offset :][: query.n]
        return listing


def _get_list_values(query: schemas.Query, *ignored_names: str) -> tuple[Any, ...]:
    """Return the value of each field of `ListOptions`, or its default where `query` has none."""
    values = vars(query) | {name: _LIST_DEFAULTS[name] for name in ignored_names}
    return tuple(map(values.get, _LIST_DEFAULTS, _LIST_DEFAULTS.values(), strict=True))


def _list_scores_and_ranks(lists: RankedLists) -> tuple[list[float], range]:
    scores = round_float32(lists.scores[lists.mask])
    return scores, range(lists.first_rank, lists.first_rank + len(scores))
