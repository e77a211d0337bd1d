"""The option groups that each operation accepts, in the command and in the library alike."""

from howdah.core.option_schema import Signature, get_option_fields
from howdah.core.options import (
    AudienceOptions,
    CatalogOptions,
    EngineOptions,
    EvaluationOptions,
    ListOptions,
    ModelOptions,
    OverwriteOptions,
    RankOptions,
    ReadOptions,
    RecommendOptions,
    RuleOptions,
    ServerOptions,
    ShowOptions,
    SimilarOptions,
    SummaryOptions,
    ThreadOptions,
    TogetherOptions,
    TrendingOptions,
    TuningOptions,
)
from howdah.core.options.mahout import MahoutOptions, RecommenderJobOptions, SimilarityJobOptions

_FITTING = (ModelOptions, TuningOptions, CatalogOptions, ReadOptions, ThreadOptions)
_SUMMARY = (SummaryOptions, CatalogOptions, ReadOptions, EngineOptions, ThreadOptions)
_MAHOUT = (OverwriteOptions, ReadOptions, EngineOptions, ThreadOptions)
_TAGS = ("tag_column",)
_PERSONAL = ("horizon", "only_seen")
_MERGING = ("repeats", "event_weight")

READ = Signature(ReadOptions, ThreadOptions, excluded=_TAGS)
INSPECT = Signature(ReadOptions, ThreadOptions, excluded=(*_TAGS, "event_weight"))
ENCODE = Signature(OverwriteOptions, ReadOptions, ThreadOptions, excluded=_TAGS + _MERGING)
COUNT = Signature(*_SUMMARY, excluded=_MERGING)
TAGS = Signature(*_SUMMARY, excluded=(*_MERGING, "by", "top"))

FIT = Signature(RuleOptions, *_FITTING, EngineOptions, excluded=_TAGS)
RECOMMEND = Signature(RecommendOptions, ListOptions, *_FITTING, EngineOptions, excluded=_TAGS)
SIMILAR = Signature(
    SimilarOptions, ListOptions, *_FITTING, EngineOptions, excluded=_TAGS + _PERSONAL
)
SHOW = Signature(ShowOptions, ListOptions, *_FITTING, excluded=_TAGS)
EVALUATE = Signature(ListOptions, *_FITTING, EvaluationOptions, excluded=_TAGS)
SERVE = Signature(ServerOptions, RuleOptions, *_FITTING, excluded=_TAGS)

MODEL_RECOMMEND = Signature(RecommendOptions, ListOptions, ThreadOptions)
MODEL_SIMILAR = Signature(SimilarOptions, ListOptions, ThreadOptions, excluded=_PERSONAL)

# `together` and `trending` fit nothing, so they take only the model options that select rows.
_ROW_SELECTION = ("binary", "dislike_below", "target_event")
_UNFITTED = ("tune", *(n for n in get_option_fields(ModelOptions) if n not in _ROW_SELECTION))
_SELECTION = ("keep_seen", "only_seen", "fill", "min_new")  # of items beyond the counted or given
_UNCOUNTED = ("horizon", *_SELECTION)
_ITEM_ORDER = ("only_seen", "boost", "max_per", "max_per_category", "min_new", "novelty")

MODEL_TOGETHER = Signature(TogetherOptions, ListOptions, ThreadOptions, excluded=_UNCOUNTED)
MODEL_TRENDING = Signature(TrendingOptions, ListOptions, ThreadOptions, excluded=_UNCOUNTED)
MODEL_RANK = Signature(
    RecommendOptions, ListOptions, RankOptions, ThreadOptions, excluded=_SELECTION
)
MODEL_AUDIENCE = Signature(ListOptions, AudienceOptions, ThreadOptions, excluded=_ITEM_ORDER)

TOGETHER = Signature(
    TogetherOptions, ListOptions, *_FITTING, EngineOptions, excluded=_TAGS + _UNCOUNTED + _UNFITTED
)
TRENDING = Signature(
    TrendingOptions, ListOptions, *_FITTING, EngineOptions, excluded=_TAGS + _UNCOUNTED + _UNFITTED
)
RANK = Signature(
    RecommendOptions,
    ListOptions,
    RankOptions,
    *_FITTING,
    EngineOptions,
    excluded=_TAGS + _SELECTION,
)
AUDIENCE = Signature(
    ListOptions, AudienceOptions, *_FITTING, EngineOptions, excluded=_TAGS + _ITEM_ORDER
)

RECOMMENDER_JOB = Signature(
    MahoutOptions, RecommenderJobOptions, *_MAHOUT, excluded=_TAGS + _MERGING
)
SIMILARITY_JOB = Signature(MahoutOptions, SimilarityJobOptions, *_MAHOUT, excluded=_TAGS + _MERGING)
