"""From the scores on a few left-out domains to a range for one more."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypedDict

import numpy as np

from mscl_jax.models.cards import Estimate
from mscl_jax.racing.folds import Sources

COVERAGE = 0.8
_CHECKED_ROWS = 500  # A user can check a forecast on so many, and their luck is part of its range.
_DRAWS, _LEAST_DRAWS = 100, 4  # Over all the domains, and of each.
_LEAST_ERROR = 0.02  # A few texts without an error do not show that there are none.


class Prior(NamedTuple):
    """What `python -m benchmarks.forecast_prior` learnt. Sizes are in units of `text_deviation`."""

    spread: float = 0.1  # Of the domains' true scores.
    weight: int = 4  # The number of domains that this belief is worth.
    shift: float = 0.09  # Of a new domain from them all, which no number of sources reveals.


class StandardErrors(TypedDict):
    """How far the luck of the rows moves one domain's score."""

    left_out: float
    new_domain: float


def standard_errors(
    sources: Sources, logits: np.ndarray, metric: str, at: np.ndarray
) -> StandardErrors:
    """By drawing rows again, since a rare label makes F1 far less steady than accuracy."""
    score, units = sources.scorer(logits, metric, at), sources.units(at).values()
    weights, rng = sources.order.weights(sources.judged_at[at]), np.random.default_rng(0)
    draws, variances = max(_DRAWS // len(units), _LEAST_DRAWS), []
    for rows in units:
        shares = weights[rows] / weights.sum()
        size = min(math.ceil(shares.sum() * len(sources.rows)), _CHECKED_ROWS)
        again = [score(drawn, weights[drawn]) for drawn in rng.choice(rows, (draws, len(rows)))]
        checks = rng.choice(rows, (draws, size), p=shares / shares.sum())
        found = np.var([again, [score(drawn, None) for drawn in checks]], axis=1, ddof=1)
        variances.append(np.maximum(found, [_LEAST_ERROR / len(rows), _LEAST_ERROR / size]))
    left_out, new_domain = np.sqrt(np.mean(variances, axis=0)).tolist()
    return {"left_out": left_out, "new_domain": new_domain}


def text_deviation(score: float) -> float:
    """Of one text's being right or wrong. Domains differ less where this is smaller."""
    share = min(max(score, _LEAST_ERROR), 1 - _LEAST_ERROR)
    return math.sqrt(share * (1 - share))


def t_distribution(
    scores: Sequence[float], errors: StandardErrors, prior: Prior
) -> tuple[int, float, float]:
    """Of a new domain's score: the degrees of freedom, the centre and the scale."""
    count, mean, sampled = len(scores), float(np.mean(scores)), errors["left_out"] ** 2
    observed = max(np.var(scores, ddof=1) - sampled, 0) if count > 1 else 0.0
    unit, freedom = text_deviation(mean), count - 1 + prior.weight
    between = ((count - 1) * observed + prior.weight * (prior.spread * unit) ** 2) / freedom
    own = between + (prior.shift * unit) ** 2 + errors["new_domain"] ** 2
    return freedom, mean, math.sqrt(own + (between + sampled) / count)


def forecast(
    metric: str, scores: Sequence[float], errors: StandardErrors, prior: Prior
) -> Estimate:
    from scipy import stats

    freedom, mean, scale = t_distribution(scores, errors, prior)
    low, high = np.clip(stats.t.interval(COVERAGE, freedom, mean, scale), 0, 1).tolist()
    return {"metric": metric, "mean": mean, "low": low, "high": high}
