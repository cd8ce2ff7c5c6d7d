"""Learns the forecast's prior from the recorded races of the twelve corpora."""

from collections.abc import Sequence

import numpy as np
from scipy import special, stats

from benchmarks.twelve_records import Record, records_of
from mscl_jax.racing.forecast import Prior, t_distribution, text_deviation

_SIZES, _WEIGHTS = (np.arange(1, 31) / 100).tolist(), (1, 2, 3, 4, 6, 10)
_QUANTILES = (np.arange(200) + 0.5) / 200
_VARIANCE_RATIOS = [weight / stats.chi2.ppf(_QUANTILES, weight) for weight in _WEIGHTS]


def races(without: str = "") -> list[Record]:
    """Of both budgets, on every corpus but the one named."""
    found = [*records_of("auto_1m").items(), *records_of("auto_10m").items()]
    return [race for corpus, race in found if corpus != without]


def left_out(race: Record) -> list[float]:
    return list(race["left_out"]["model"].values())


def learn(records: Sequence[Record]) -> Prior:
    """By maximum likelihood. Only the shift is learnt from targets, and each race counts alike."""
    fits = sum(map(_likelihoods_of_sources, records))
    spread, weight = np.unravel_index(np.argmax(fits), (len(_SIZES), len(_WEIGHTS)))
    return max(
        (Prior(_SIZES[spread], _WEIGHTS[weight], shift) for shift in [0.0, *_SIZES]),
        key=lambda prior: sum(_likelihood_of_targets(race, prior) for race in records),
    )


def _likelihoods_of_sources(race: Record) -> np.ndarray:
    """[spreads, weights], as logarithms. The variance between the domains is integrated out."""
    scores = np.array(left_out(race))
    believed = (np.array(_SIZES) * text_deviation(scores.mean())) ** 2
    total = np.multiply.outer(believed, _VARIANCE_RATIOS) + race["standard_errors"]["left_out"] ** 2
    misfit = (len(scores) - 1) * np.log(total) + len(scores) * scores.var() / total
    return special.logsumexp(-misfit / 2, axis=-1)


def _likelihood_of_targets(race: Record, prior: Prior) -> float:
    scores = [target["macro_f1"] for target in race["targets"].values()]
    shape = t_distribution(left_out(race), race["standard_errors"], prior)
    return stats.t.logpdf(scores, *shape).mean()


if __name__ == "__main__":
    print(learn(races()))
