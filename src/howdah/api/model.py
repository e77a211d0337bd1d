"""The public face of a fitted model."""

from collections.abc import Iterable
from pathlib import Path
from typing import Unpack, cast

import polars as pl

from howdah.api.calls import check_path, start_call
from howdah.api.keywords import (
    ModelAudienceKeywords,
    ModelRankKeywords,
    ModelRecommendKeywords,
    ModelSimilarKeywords,
    ModelTogetherKeywords,
    ModelTrendingKeywords,
)
from howdah.core import signatures
from howdah.core.forking import check_thread_pool
from howdah.core.options import (
    AudienceOptions,
    ListOptions,
    OverwriteOptions,
    RankOptions,
    RecommendOptions,
    SimilarOptions,
    TogetherOptions,
    TrendingOptions,
)
from howdah.core.types import Id, Ids, IdSource, PathSource
from howdah.io.sinks import open_destination
from howdah.io.sources import get_source_paths
from howdah.models import queries
from howdah.models.history_lookup import query_history
from howdah.models.model import FittedModel
from howdah.models.shop_queries.audience import query_audience
from howdah.models.shop_queries.candidates import query_ranking
from howdah.models.shop_queries.together import query_together
from howdah.models.shop_queries.trending import query_trending
from howdah.models.storage import save_model


def _resolve_paths(source: object) -> object:
    """The working directory may change before the model is saved, and no table is kept alive."""
    paths = get_source_paths(source)
    if paths is None:
        return object()
    return [path if "://" in str(path) else Path(path).expanduser().absolute() for path in paths]


class Model[ResultT = pl.DataFrame]:
    """Item weights and every user's history, from `howdah.fit` or `howdah.load`.

    A model is immutable, so threads can share it. Its lists are Polars tables, or Spark tables if
    it was fitted on Spark.
    """

    def __init__(self, fitted: FittedModel, sources: Iterable[object] = ()) -> None:
        """`save` overwrites none of `sources`, and gives no more permissions than they have."""
        self._fitted = fitted
        self._input_paths = list(map(_resolve_paths, sources))

    def __repr__(self) -> str:
        parameters = self._fitted.parameters
        sizes = f"{self._fitted.user_count:,} users and {len(parameters.items):,} items"
        return f"<Model: {parameters.options.model}, {sizes}>"

    def recommend(
        self, n: int = ListOptions.n, **options: Unpack[ModelRecommendKeywords]
    ) -> ResultT:
        """List the best unseen items for every user, for `users`, or for a new user's `history`.

        Args:
            n: Items in each list.
            **options: `users`, `history`, `explain`, `threads` and the rules. With both `users` and
                `history`, the history is added to each user's own.

        Returns:
            The columns user, item, score and rank; title with a catalog; because with `explain`.

        Raises:
            UsageError: An option is unknown or invalid.
            UnknownIdError: A user is in the log only under another spelling.
            DataError: A file of ids is unreadable, or a category is unknown.
        """
        with start_call(signatures.MODEL_RECOMMEND, {"n": n, **options}) as (_, parsed):
            groups = parsed[RecommendOptions], parsed[ListOptions]
            return cast(ResultT, queries.query_recommendations(self._fitted, *groups).collect())

    def similar(
        self,
        items: Ids | None = None,
        n: int = ListOptions.n,
        **options: Unpack[ModelSimilarKeywords],
    ) -> ResultT:
        """List the items that are most similar to each item.

        Args:
            items: The items to list neighbors for; by default all.
            n: Items in each list.
            **options: `threads` and the rules.

        Returns:
            The columns item, similar, score and rank, and title with a catalog.

        Raises:
            UsageError: An option is unknown or invalid.
            UnknownIdError: One of `items` is not in the log.
            DataError: A file of ids is unreadable, or a category is unknown.
        """
        with start_call(signatures.MODEL_SIMILAR, {"items": items, "n": n, **options}) as (
            _,
            parsed,
        ):
            groups = parsed[SimilarOptions], parsed[ListOptions]
            return cast(ResultT, queries.query_similar_items(self._fitted, *groups).collect())

    def together(
        self,
        items: Ids | None = None,
        n: int = ListOptions.n,
        **options: Unpack[ModelTogetherKeywords],
    ) -> ResultT:
        """List the items that share baskets with each item, or that complete one cart.

        Args:
            items: A cart to complete. By default, every item gets a list.
            n: Items in each list.
            **options: `min_count`, `sort`, `threads` and the rules.

        Returns:
            The columns item, together, count, confidence, lift and rank, and title with a catalog.

        Raises:
            UsageError: An option is unknown or invalid.
            UnknownIdError: One of `items` is not in the model.
            DataError: A file of ids is unreadable, or the log's basket column was ambiguous.
        """
        values = {"items": items, "n": n, **options}
        with start_call(signatures.MODEL_TOGETHER, values) as (_, parsed):
            groups = parsed[TogetherOptions], parsed[ListOptions]
            return cast(ResultT, query_together(self._fitted, *groups).collect())

    def trending(self, n: int = ListOptions.n, **options: Unpack[ModelTrendingKeywords]) -> ResultT:
        """List the items with the most distinct users in the log's last `window`.

        Args:
            n: Items in the list.
            **options: `window`, `rising`, `threads` and the rules.

        Returns:
            The columns item, score and rank, and title with a catalog.

        Raises:
            UsageError: An option is unknown or invalid.
            DataError: The log had no timestamps, or a file of ids is unreadable.
        """
        with start_call(signatures.MODEL_TRENDING, {"n": n, **options}) as (_, parsed):
            groups = parsed[TrendingOptions], parsed[ListOptions]
            return cast(ResultT, query_trending(self._fitted, *groups).collect())

    def rank(
        self, candidates: IdSource, n: int | None = None, **options: Unpack[ModelRankKeywords]
    ) -> ResultT:
        """Order given items for each user, seen and unknown ones included.

        Args:
            candidates: Item ids, or a table or `pathlib.Path` of items or of user and item pairs.
            n: Items in each list; by default all candidates.
            **options: `users`, `history`, `events`, `explain`, `threads` and the rules.

        Returns:
            The columns of `recommend`.

        Raises:
            UsageError: An option is unknown or invalid.
            UnknownIdError: A user is in the log only under another spelling.
            DataError: A file of ids is unreadable or ambiguous.
        """
        values = {"candidates": candidates, "n": n, **options}
        with start_call(signatures.MODEL_RANK, values) as (_, parsed):
            groups = parsed[RankOptions], parsed[RecommendOptions], parsed[ListOptions]
            return cast(ResultT, query_ranking(self._fitted, *groups).collect())

    def audience(
        self, items: Ids, n: int = ListOptions.n, **options: Unpack[ModelAudienceKeywords]
    ) -> ResultT:
        """List the users who are most likely to want each item, and do not have it.

        Args:
            items: The items to find users for.
            n: Users in each list.
            **options: `keep_seen`, `fill`, `threads` and the rules that exclude.

        Returns:
            The columns item, user, score and rank, and the item's title with a catalog.

        Raises:
            UsageError: An option is unknown or invalid.
            UnknownIdError: One of `items` is not in the model.
            DataError: A file of ids is unreadable.
        """
        values = {"items": items, "n": n, **options}
        with start_call(signatures.MODEL_AUDIENCE, values) as (_, parsed):
            groups = parsed[AudienceOptions], parsed[ListOptions]
            return cast(ResultT, query_audience(self._fitted, *groups).collect())

    def history(self, user: Id) -> pl.DataFrame:
        """Return a user's items, the highest values first.

        Args:
            user: The user's id.

        Returns:
            The column item; value if the log had values; title with a catalog.

        Raises:
            UnknownIdError: The user is not in the log.
        """
        check_thread_pool()
        return query_history(self._fitted, user)

    def save(self, path: PathSource, *, overwrite: bool = False) -> None:
        """Write the model as one file, which `howdah.load` reads.

        Args:
            path: A path or URL.
            overwrite: Whether to replace an existing file.

        Raises:
            OutputError: The path exists or cannot be written.
        """
        check_thread_pool()
        check_path("path", path)
        overwrite = OverwriteOptions(overwrite=overwrite).overwrite
        save_model(
            self._fitted, open_destination(path, overwrite=overwrite, inputs=self._input_paths)
        )
