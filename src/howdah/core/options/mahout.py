"""The options of Mahout's two jobs, with the flags of its versions 0.5 to 0.13."""

import math
import re
from dataclasses import dataclass
from typing import Annotated

from howdah.core import limits
from howdah.core.errors import UsageError
from howdah.core.messages import OptionRef
from howdah.core.option_schema import Option, Options
from howdah.core.options import SimilarityName
from howdah.core.types import IdSource, LogSource, PathSource

_MEASURES: dict[str, SimilarityName] = {
    "COOCCURRENCE": "cooccurrence",
    "LOGLIKELIHOOD": "loglikelihood",
    "TANIMOTO_COEFFICIENT": "tanimoto",
    "CITY_BLOCK": "cityblock",
    "COSINE": "cosine",
    "PEARSON_CORRELATION": "pearson",
    "EUCLIDEAN_DISTANCE": "euclidean",
}
_MEASURES_BY_KEY: dict[str, SimilarityName] = {
    **{name.replace("_", "").lower(): measure for name, measure in _MEASURES.items()},
    **{measure: measure for measure in _MEASURES.values()},
    "cooccurrencecount": "cooccurrence",
    "uncenteredzeroassumingcosine": "cosine",
}
_SAMPLE_HELP = "Sample users and items down to about N ratings.  [default: no sampling]"
_USER_SAMPLE_HELP = "Sample users down to N ratings, as before Mahout 0.9."


def _declare_count(flags: str, help_text: str, maximum: int = 2**31 - 1) -> Option:
    return Option(help_text, "N", (1, maximum), flags=flags)


@dataclass(frozen=True, kw_only=True)
class MahoutOptions(Options):
    """The options that both jobs take."""

    similarity_classname: Annotated[
        str,
        Option(
            f"SIMILARITY_ and one of {', '.join(_MEASURES)}; or its Java class.",
            "NAME",
            flags="--similarityClassname -s",
        ),
    ] = "SIMILARITY_COOCCURRENCE"
    boolean_data: Annotated[
        bool, Option("Ignore the ratings.", "[true|false]", flags="--booleanData -b")
    ] = False
    min_prefs_per_user: Annotated[
        int, _declare_count("--minPrefsPerUser -mp", "Remove users with fewer ratings.")
    ] = 1
    max_similarities_per_item: Annotated[
        int,
        _declare_count(
            "--maxSimilaritiesPerItem -m", "Neighbors kept for each item.", limits.MAX_NEIGHBORS
        ),
    ] = 100
    threshold: Annotated[
        float | None, Option("Minimum similarity to keep.", "X", flags="--threshold -tr")
    ] = None
    random_seed: Annotated[int, Option("Seed of the sampling.", "N", flags="--randomSeed")] = 0

    def validate_combination(self) -> None:
        self.get_measure()
        if math.isnan(self.threshold or 0):
            raise UsageError(t"{OptionRef('threshold')} must be a number, not NaN.")

    def get_measure(self) -> SimilarityName:
        """Resolve a name like SIMILARITY_COSINE, or its Java class in any version of Mahout."""
        name = self.similarity_classname
        key = re.sub("similarity|distributed|vector|_", "", name.rsplit(".", 1)[-1].lower())
        if key not in _MEASURES_BY_KEY:
            choices = ", ".join(f"SIMILARITY_{measure}" for measure in _MEASURES)
            raise UsageError(
                t'{OptionRef("similarity_classname")} "{name}" is not supported. '
                t"Choose from {choices}.",
                value=name,
            )
        return _MEASURES_BY_KEY[key]


@dataclass(frozen=True, kw_only=True)
class RecommenderJobOptions(Options):
    num_recommendations: Annotated[
        int,
        _declare_count("--numRecommendations -n", "Items in each list.", limits.MAX_LIST_LENGTH),
    ] = 10
    max_prefs_per_user: Annotated[
        int, _declare_count("--maxPrefsPerUser -mxp", "Score from each user's N largest ratings.")
    ] = 10
    max_prefs_in_item_similarity: Annotated[
        int | None, _declare_count("--maxPrefsInItemSimilarity -mpiis", _SAMPLE_HELP)
    ] = None
    max_prefs_per_user_in_item_similarity: Annotated[
        int | None,
        _declare_count(
            "--maxPrefsPerUserInItemSimilarity -mppuiis --maxCooccurrencesPerItem -mo",
            _USER_SAMPLE_HELP,
        ),
    ] = None
    users_file: Annotated[
        IdSource | None, Option("Recommend only for these users.", "FILE", flags="--usersFile -u")
    ] = None
    items_file: Annotated[
        IdSource | None, Option("List only these items.", "FILE", flags="--itemsFile")
    ] = None
    filter_file: Annotated[
        LogSource | None,
        Option("Never list these user,item pairs.", "FILE", flags="--filterFile -f"),
    ] = None
    user_item_file: Annotated[
        LogSource | None,
        Option("List only these user,item pairs.", "FILE", flags="--userItemFile -uif"),
    ] = None
    output_path_for_similarity_matrix: Annotated[
        PathSource | None,
        Option(
            "Also write the similarities.", "DIR", flags="--outputPathForSimilarityMatrix -opfsm"
        ),
    ] = None

    def validate_combination(self) -> None:
        has_id_filter = self.users_file is not None or self.items_file is not None
        if self.user_item_file is not None and has_id_filter:
            raise UsageError(
                t"{OptionRef('user_item_file')} cannot be combined with {OptionRef('users_file')} "
                t"or {OptionRef('items_file')}."
            )


@dataclass(frozen=True, kw_only=True)
class SimilarityJobOptions(Options):
    max_prefs: Annotated[int | None, _declare_count("--maxPrefs -mppu", _SAMPLE_HELP)] = None
    max_prefs_per_user: Annotated[
        int | None,
        _declare_count("--maxPrefsPerUser --maxCooccurrencesPerItem -mo", _USER_SAMPLE_HELP),
    ] = None
