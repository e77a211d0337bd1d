"""The table of routes, from which both the router and the OpenAPI document are built."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from howdah.server import schemas, shop_queries
from howdah.server.handler import QueryHandler


@dataclass
class ServerState:
    """A request reads `handler` once, and so sees one whole model, the old or the new."""

    handler: QueryHandler
    load_count: int = 1
    _shop_handler: shop_queries.ShopQueryHandler | None = field(default=None, init=False)

    def get_shop_handler(self) -> shop_queries.ShopQueryHandler:
        handler, shop_handler = self.handler, self._shop_handler
        if shop_handler is None or shop_handler.handler is not handler:
            shop_handler = self._shop_handler = shop_queries.ShopQueryHandler(handler)
        return shop_handler

    def __setattr__(self, name: str, value: object) -> None:
        super().__setattr__(name, value)
        if name == "handler":  # the old shop handler would keep the old model in memory
            self._shop_handler = None


class RouteSpec(NamedTuple):
    method: str
    path: str
    operation_id: str  # generated clients depend on it
    summary: str
    query_type: type[schemas.Query]
    reply_type: Any
    handle: Callable[[ServerState, Any], Any]
    # Whether a GET takes less time than a handoff to a thread.
    is_inline: bool | Callable[[ServerState, Any], bool] = False
    is_threaded: bool = False  # whether a POST is one long step, which cannot be time-sliced


def _use_handler(method: Callable[[QueryHandler, Any], object]) -> Callable[..., object]:
    return lambda state, query: method(state.handler, query)


def _use_shop_handler[R](
    method: Callable[[shop_queries.ShopQueryHandler, Any], R],
) -> Callable[..., R]:
    return lambda state, query: method(state.get_shop_handler(), query)


def _report_health(state: ServerState, query: schemas.Query) -> schemas.Health:
    return schemas.Health("ok", state.load_count)


ROUTES = (
    RouteSpec(
        "GET",
        "/recommend",
        "recommend",
        "One user's list",
        schemas.RecommendQuery,
        schemas.Listing,
        _use_handler(QueryHandler.recommend_items),
        is_inline=True,
    ),
    RouteSpec(
        "POST",
        "/recommend",
        "recommend_many_recommend_post",
        "Lists for a long history, or for a batch",
        schemas.RecommendBody,
        schemas.Listing | schemas.Listings,
        _use_handler(QueryHandler.recommend_batch),
    ),
    RouteSpec(
        "GET",
        "/similar",
        "similar",
        "The items most similar to one",
        schemas.SimilarQuery,
        schemas.Listing,
        _use_handler(QueryHandler.find_similar),
    ),
    RouteSpec(
        "GET",
        "/together",
        "together",
        "What is bought with an item, or completes a cart",
        shop_queries.TogetherQuery,
        shop_queries.Companions,
        _use_shop_handler(shop_queries.ShopQueryHandler.complete_cart),
    ),
    RouteSpec(
        "POST",
        "/together",
        "together_post",
        "What completes a large cart",
        shop_queries.TogetherQuery,
        shop_queries.Companions,
        _use_shop_handler(shop_queries.ShopQueryHandler.complete_cart),
        is_threaded=True,
    ),
    RouteSpec(
        "GET",
        "/trending",
        "trending",
        "The items with the most users lately",
        shop_queries.TrendingQuery,
        shop_queries.Trends,
        _use_shop_handler(shop_queries.ShopQueryHandler.list_trends),
        is_inline=_use_shop_handler(shop_queries.ShopQueryHandler.has_trends),
    ),
    RouteSpec(
        "POST",
        "/trending",
        "trending_post",
        "Trending items, under long rules",
        shop_queries.TrendingQuery,
        shop_queries.Trends,
        _use_shop_handler(shop_queries.ShopQueryHandler.list_trends),
        is_threaded=True,
    ),
    RouteSpec(
        "GET",
        "/rank",
        "rank",
        "Given items, in one user's order",
        shop_queries.RankQuery,
        schemas.Listing,
        _use_shop_handler(shop_queries.ShopQueryHandler.rank_items),
        is_inline=True,
    ),
    RouteSpec(
        "POST",
        "/rank",
        "rank_post",
        "The order of many candidates, or for a batch",
        shop_queries.RankBody,
        schemas.Listing | schemas.Listings,
        _use_shop_handler(shop_queries.ShopQueryHandler.rank_batch),
    ),
    RouteSpec(
        "GET",
        "/audience",
        "audience",
        "The users most likely to want an item",
        shop_queries.AudienceQuery,
        shop_queries.Audience,
        _use_shop_handler(shop_queries.ShopQueryHandler.find_audience),
    ),
    RouteSpec(
        "GET",
        "/search",
        "search",
        "Items by title, popular first",
        schemas.SearchQuery,
        schemas.Found,
        _use_handler(QueryHandler.search_items),
    ),
    RouteSpec(
        "GET",
        "/history",
        "history",
        "A user's items",
        schemas.HistoryQuery,
        schemas.History,
        _use_handler(QueryHandler.get_history),
    ),
    RouteSpec(
        "GET",
        "/users",
        "users",
        "Users by a prefix of their id",
        schemas.UsersQuery,
        schemas.Users,
        _use_handler(QueryHandler.search_users),
    ),
    RouteSpec(
        "GET",
        "/about",
        "about",
        "The model's size and categories",
        schemas.Query,
        schemas.About,
        _use_handler(QueryHandler.describe_model),
    ),
    RouteSpec(
        "GET",
        "/health",
        "health_health_get",
        "Whether the server is up",
        schemas.HealthQuery,
        schemas.Health,
        _report_health,
        is_inline=True,
    ),
)
