"""Every option of the command, the library and the server, in groups.

After changing one, run `python3 dev.py generate`.
"""

from howdah.core.options.catalog import CatalogOptions
from howdah.core.options.evaluation import EvaluationOptions, SplitName
from howdah.core.options.execution import EngineOptions, OverwriteOptions, ThreadOptions
from howdah.core.options.model import (
    ModelName,
    ModelOptions,
    SimilarityName,
    TuningOptions,
    check_models_use_options,
    parse_duration_seconds,
)
from howdah.core.options.queries import (
    Horizon,
    ListMode,
    ListOptions,
    RecommendOptions,
    RuleOptions,
    ShowOptions,
    SimilarOptions,
)
from howdah.core.options.reading import DecimalSeparator, ReadOptions, RepeatRule
from howdah.core.options.serving import ServerOptions
from howdah.core.options.shop_queries import (
    AudienceOptions,
    PairOrder,
    RankOptions,
    TogetherOptions,
    TrendingOptions,
)
from howdah.core.options.summaries import CountKey, SummaryOptions

__all__ = [
    "AudienceOptions",
    "CatalogOptions",
    "CountKey",
    "DecimalSeparator",
    "EngineOptions",
    "EvaluationOptions",
    "Horizon",
    "ListMode",
    "ListOptions",
    "ModelName",
    "ModelOptions",
    "OverwriteOptions",
    "PairOrder",
    "RankOptions",
    "ReadOptions",
    "RecommendOptions",
    "RepeatRule",
    "RuleOptions",
    "ServerOptions",
    "ShowOptions",
    "SimilarOptions",
    "SimilarityName",
    "SplitName",
    "SummaryOptions",
    "ThreadOptions",
    "TogetherOptions",
    "TrendingOptions",
    "TuningOptions",
    "check_models_use_options",
    "parse_duration_seconds",
]
