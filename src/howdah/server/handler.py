"""One model's replies: each request runs a library query, whose indices become JSON objects."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import starmap
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
import numpy as np

from howdah.core import limits
from howdah.core.errors import UsageError
from howdah.models import queries
from howdah.models.history_lookup import find_history
from howdah.models.model import FittedModel
from howdah.models.ranking.rules import CompiledRules, compile_rules
from howdah.models.search import TitleIndex
from howdah.server import schemas
from howdah.server.replies import ReplyBuilder, list_unknown_items, round_float32

_CACHED_RULES = 16
_get_list_values = attrgetter(*schemas.LIST_OPTION_NAMES)


class LazyListings(NamedTuple):
    """The fields of `schemas.Listings`. Each list is ranked when the iterator reaches it."""

    lists: Iterator[schemas.Listing]
    unknown_items: list[str]


class QueryHandler:
    def __init__(self, model: FittedModel) -> None:
        self.model, self._parameters = model, model.parameters
        users = next(model.histories.iterate()).users
        self._sorted_users = users.texts.gather(users.argsort_ids())
        self._title_index = TitleIndex(model.parameters)
        self.get_rules = lru_cache(_CACHED_RULES)(self._compile_rules)
        self.replies = ReplyBuilder(model.parameters)
        encoded_items = map(msgspec.json.encode, starmap(schemas.Item, self.replies.item_fields.T))
        self._encoded_items = np.fromiter(map(msgspec.Raw, encoded_items), object)
        for ids in (users, model.parameters.items):
            ids.build_lookup_tables()
        # So that no request waits for a kernel to load, or for the SQL parser.
        person = {"user": users.texts[0], "history": [model.parameters.items.texts[0]]}
        for rules in ({}, {"keep_seen": True, "where": model.parameters.catalog and "TRUE"}):
            self.recommend_items(schemas.RecommendQuery.model_validate(person | rules))

    def recommend_items(self, query: schemas.RecommendQuery) -> schemas.Listing:
        rules = self.get_rules(_get_list_values(query), query.explain)
        return self._recommend_for(query, rules, list_unknown_items(rules))

    def recommend_batch(self, body: schemas.RecommendBody) -> schemas.Listing | LazyListings:
        if body.batch is None:
            return self.recommend_items(body)
        schemas.check_batch_has_no_user(body)
        rules = self.get_rules(_get_list_values(body), body.explain)
        if len(body.batch) * (rules.offset + body.n) > limits.MAX_HTTP_BATCH_ITEMS:
            raise UsageError(
                f"The batch's size times n may be at most {limits.MAX_HTTP_BATCH_ITEMS:,}."
            )
        lists = (self._recommend_for(person, rules, []) for person in body.batch)
        return LazyListings(lists, list_unknown_items(rules))

    def find_similar(self, query: schemas.SimilarQuery) -> schemas.Listing:
        rules = self.get_rules(_get_list_values(query), False, for_items=True)
        result = queries.rank_for_item(self.model, rules, query.item)
        return self.replies.build_listing(result, list_unknown_items(rules))

    def search_items(self, query: schemas.SearchQuery) -> schemas.Found:
        items = self._title_index.search_items(query.q, query.category)[: query.n]
        return schemas.Found(self._encoded_items[items].tolist())

    def get_history(self, query: schemas.HistoryQuery) -> schemas.History:
        items, values = find_history(self.model, query.user)
        fields = self.replies.item_fields[:, items[: query.n]]
        numbers = (
            [math.nan] * fields.shape[1] if values is None else round_float32(values[: query.n])
        )
        entries = list(map(schemas.Held, *fields, numbers, strict=True))  # NaN is encoded as null
        return schemas.History(entries, len(items))

    def search_users(self, query: schemas.UsersQuery) -> schemas.Users:
        users = self._sorted_users
        return schemas.Users(
            users.filter(users.str.starts_with(query.q.strip()))[: query.n].to_list()
        )

    def describe_model(self, query: schemas.Query) -> schemas.About:
        catalog = self._parameters.catalog
        return schemas.About(
            model=self._parameters.options.model,
            users=self.model.user_count,
            items=len(self._parameters.items),
            categories=catalog.category_names if catalog else [],
        )

    def _compile_rules(
        self, values: tuple[Any, ...], explain: bool, for_items: bool = False
    ) -> CompiledRules:
        options = schemas.build_list_options(values)
        return compile_rules(self._parameters, options, explain=explain, for_items=for_items)

    def _recommend_for(
        self, person: schemas.Person, rules: CompiledRules, unknown_items: list[str]
    ) -> schemas.Listing:
        result = queries.rank_for_user(self.model, rules, person.user, person.history or None)
        return self.replies.build_listing(result, unknown_items)
