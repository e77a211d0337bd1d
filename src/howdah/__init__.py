"""Recommendations from a log of ratings, plays or purchases.

>>> model = howdah.fit("ratings.csv", catalog="movies.csv")
>>> model.recommend(n=10, users=["4"], explain=True)
"""

# The imports are lazy, so that `howdah --help` loads neither Polars nor Numba.
from howdah.core.errors import DataError, HowdahError, OutputError, UnknownIdError, UsageError
from howdah.core.forking import watch_forks as _watch_forks
lazy from howdah.api.functions import evaluate, fit, load, recommend, serve, show, similar
lazy from howdah.api.logs import count, encode, inspect, read, tags
lazy from howdah.api.mahout import itemsimilarity, recommenditembased
lazy from howdah.api.model import Model
lazy from howdah.api.shop_queries import audience, rank, together, trending
lazy from howdah.data.interactions import Interactions

__all__ = [
    "DataError",
    "HowdahError",
    "Interactions",
    "Model",
    "OutputError",
    "UnknownIdError",
    "UsageError",
    "audience",
    "count",
    "encode",
    "evaluate",
    "fit",
    "inspect",
    "itemsimilarity",
    "load",
    "rank",
    "read",
    "recommend",
    "recommenditembased",
    "serve",
    "show",
    "similar",
    "tags",
    "together",
    "trending",
]

_watch_forks()
