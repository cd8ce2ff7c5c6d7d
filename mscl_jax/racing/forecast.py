"""From the scores on a few left-out domains to a range for one more."""

import math
from collections.abc import Sequence

import numpy as np

from mscl_jax.models.cards import Estimate

COVERAGE = 0.8
# Two or three domains say little of how much domains differ. So the spread starts from a belief,
# worth two domains, that their error rates differ by a fifth.
_BELIEVED_SPREAD, _BELIEF_WEIGHT = 0.2, 2
_LEAST_ERROR = 0.02


def forecast(
    metric: str, scores: Sequence[float], judged: Sequence[int], sizes: Sequence[int]
) -> Estimate:
    """A t prediction interval. Each domain was scored on `judged` of its `sizes` rows."""
    from scipy import stats

    count, mean = len(scores), float(np.mean(scores))
    error = max(1 - mean, _LEAST_ERROR)
    sampled, whole = (error * max(mean, error) * np.mean(1 / np.array(n)) for n in (judged, sizes))
    observed = max(np.var(scores, ddof=1) - sampled, 0) if count > 1 else 0.0
    weight = count - 1 + _BELIEF_WEIGHT
    between = ((count - 1) * observed + _BELIEF_WEIGHT * (_BELIEVED_SPREAD * error) ** 2) / weight
    spread = math.sqrt(between + whole + (between + sampled) / count)
    reach = float(stats.t.ppf((1 + COVERAGE) / 2, weight)) * spread
    return {
        "metric": metric,
        "mean": mean,
        "low": max(mean - reach, 0.0),
        "high": min(mean + reach, 1.0),
    }
