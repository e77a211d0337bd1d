"""The algorithms: a log in; history weights and the item-by-item matrix W out."""

from howdah.core.options import ModelName
from howdah.models.algorithms.base import Algorithm
from howdah.models.algorithms.blend import Blend
from howdah.models.algorithms.knn import Knn
from howdah.models.algorithms.popular import Popular
from howdah.models.algorithms.ridge import Ridge

ALGORITHMS: dict[ModelName, Algorithm] = {
    "blend": Blend(),
    "ridge": Ridge(),
    "knn": Knn(),
    "popular": Popular(),
}
