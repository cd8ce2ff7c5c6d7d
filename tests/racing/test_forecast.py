"""The range of a forecast, on made-up domains and on the recorded races."""

import json

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import f1_score

from benchmarks import forecast_prior
from mscl_jax.racing.forecast import Prior, forecast, standard_errors
from results.page import racing
from results.page.studies import RECORDS
from tests.racing.test_parts import numbered, sources_of

ERROR = np.sqrt(0.8 * 0.2 / 500)
ERRORS = {"left_out": ERROR, "new_domain": ERROR}


def made_up_race(prior, sources, targets, rng):
    """Scores near 0.8 on 500 rows each, drawn as the prior says."""
    spread = 0.4 * prior.spread * np.sqrt(prior.weight / rng.chisquare(prior.weight))
    truths = rng.normal(0.8, spread, sources + targets)
    truths[sources:] += rng.normal(0, 0.4 * prior.shift, targets)
    return np.split(rng.binomial(500, truths.clip(0, 1)) / 500, [sources])


@pytest.mark.parametrize("count", [2, 4, 12])
def test_the_range_holds_eight_new_domains_in_ten(count):
    rng, held = np.random.default_rng(0), []
    for _ in range(500):
        scores, (new,) = made_up_race(Prior(), count, 1, rng)
        given = forecast("accuracy", scores, ERRORS, Prior())
        held.append(given["low"] <= new <= given["high"])
    assert 0.75 < np.mean(held) < 0.87


def test_a_prior_is_recovered_from_races_that_follow_it():
    rng, truth = np.random.default_rng(0), Prior(0.06, 6, 0.15)
    records = [
        {
            "left_out": {"model": dict(enumerate(scores))},
            "standard_errors": ERRORS,
            "targets": {at: {"macro_f1": score} for at, score in enumerate(new)},
        }
        for scores, new in (made_up_race(truth, 12, 10, rng) for _ in range(40))
    ]
    learnt = forecast_prior.learn(records)
    assert (learnt.spread, learnt.shift) == pytest.approx((truth.spread, truth.shift), abs=0.025)


def test_the_shipped_prior_is_what_the_benchmark_gives():
    assert forecast_prior.learn(forecast_prior.races()) == Prior()


def test_a_corpus_takes_no_part_in_the_prior_that_it_tests():
    seen = [
        {name for race in forecast_prior.races(without) for name in race["targets"]}
        for without in ["", "amazon"]
    ]
    assert seen[0] - seen[1] == {"dvd", "kitchen"}


@pytest.mark.parametrize("entrant", ["auto_1m", "auto_10m"])
def test_the_range_holds_on_corpora_that_its_prior_never_saw(entrant):
    held = []
    for corpus, (low, high) in racing.ranges(entrant).items():
        record = json.loads((RECORDS / f"twelve/{corpus}/{entrant}.json").read_text())
        held += [low <= target["macro_f1"] <= high for target in record["targets"].values()]
    assert 0.7 <= np.mean(held) <= 0.9


def answered(labels, rng):
    sources = sources_of(numbered(3, 2000, labels))
    at = np.arange(1500)  # A sample, in which a rare label is hastened.
    is_right = rng.random(len(at)) < 0.95
    return sources, np.eye(2)[np.where(is_right, sources.targets[at], 1 - sources.targets[at])], at


def test_the_error_of_an_accuracy_is_the_binomial_one():
    sources, logits, at = answered("ab", np.random.default_rng(0))
    expected = stats.binom.std(500, 0.95) / 500
    found = standard_errors(sources, logits, "accuracy", at)
    assert list(found.values()) == pytest.approx([expected] * 2, rel=0.2)


def test_a_rare_label_widens_the_range_as_much_as_it_shakes_a_new_domains_score():
    sources, logits, at = answered("b" + "a" * 39, rng := np.random.default_rng(0))
    truths = rng.random((150, 500)) < 1 / 40
    guesses = truths ^ (rng.random(truths.shape) < 0.05)
    scores = [f1_score(*pair, average="macro") for pair in zip(truths, guesses, strict=True)]
    found = standard_errors(sources, logits, "macro_f1", at)
    assert found["new_domain"] == pytest.approx(np.std(scores), rel=0.2)
    assert found["new_domain"] > 1.3 * found["left_out"]


def test_a_few_rows_without_an_error_promise_no_perfect_score():
    sources = sources_of(numbered(2, 20))
    errors = standard_errors(sources, np.eye(2)[sources.targets], "accuracy", np.arange(40))
    given = forecast("accuracy", [1.0, 1.0], errors, Prior())
    assert 0.9 < given["low"] < 0.95 and given["high"] == 1
