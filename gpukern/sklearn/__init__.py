"""scikit-learn's estimators and functions, computed by gpukern.

Each replaces the one of the same name, and keeps scikit-learn's arguments and values wherever they
differ from SciPy's.
"""

# ruff: noqa: E402
from gpukern._inputs.extras import from_extra

from_extra("sklearn", "sklearn", "gpukern.sklearn")

from gpukern.sklearn._neighbors import (
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsTransformer,
)
from gpukern.sklearn._pairwise import pairwise_distances
from gpukern.sklearn._silhouettes import silhouette_samples, silhouette_score

__all__ = [
    "KNeighborsTransformer",
    "NearestNeighbors",
    "RadiusNeighborsTransformer",
    "pairwise_distances",
    "silhouette_samples",
    "silhouette_score",
]
