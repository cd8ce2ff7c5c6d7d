"""The words that a model leans on and that only one source has: they will not travel."""

import collections
from typing import TypedDict

import numpy as np

from mscl_jax.data.examples import Examples
from mscl_jax.data.texts import shortened
from mscl_jax.models.explanations import log_odds, without, words_of
from mscl_jax.models.predictor import Predictor

_LEAST_TEXTS, _MOST_SUSPECTS, _TRIED_TEXTS, _MOST_LISTED = 3, 40, 6, 15
_READ_CHARACTERS = 20_000


class Shortcut(TypedDict):
    word: str
    domain: str
    label: str  # That of most of its texts.
    texts: int
    effect: float  # The mean fall in that label's log-odds when the word is deleted.


def find_shortcuts(predictor: Predictor, train: Examples) -> list[Shortcut]:
    """Ranked by the effect over all of a word's texts. There are none with a single source."""
    holders: dict[str, list[int]] = collections.defaultdict(list)
    for row, text in enumerate(train.texts if len(set(train.domains)) > 1 else []):
        for word in words_of(shortened(text, _READ_CHARACTERS)):
            holders[word].append(row)
    counts = collections.Counter(train.labels)

    def excess(word: str) -> tuple[float, str]:
        """How many more of its texts have one label than chance would give, and that label."""
        found_with, share = (
            collections.Counter(train.labels[holders[word]]),
            len(holders[word]) / len(train),
        )
        return max((count - share * counts[label], label) for label, count in found_with.items())

    local = [
        w
        for w, rows in holders.items()
        if len(rows) >= _LEAST_TEXTS and len(set(train.domains[rows])) == 1
    ]
    suspects = sorted(local, key=excess, reverse=True)[:_MOST_SUSPECTS]
    if not suspects:
        return []
    rng, task = np.random.default_rng(0), predictor.task
    trials = [
        (at, row)
        for at, w in enumerate(suspects)
        for row in rng.permutation(holders[w])[:_TRIED_TEXTS]
    ]
    owners, rows = np.array(trials).T
    labels = np.array([excess(word)[1] for word in suspects], object)
    answers, texts = task.marks(task.encode(labels[owners])), train.texts[rows]
    cut = [without(text, {suspects[at]}) for at, text in zip(owners, texts, strict=True)]
    before, after = (
        log_odds(task, predictor.predict(version).log_probabilities, answers)
        for version in (texts, cut)
    )
    effects = np.bincount(owners, before - after) / np.bincount(owners)

    found = [
        Shortcut(
            word=word,
            domain=train.domains[holders[word][0]],
            label=label,
            texts=len(holders[word]),
            effect=round(float(effect), 3),
        )
        for word, label, effect in zip(suspects, labels, effects, strict=True)
        if effect >= 0.001
    ]
    return sorted(found, key=lambda shortcut: -shortcut["effect"] * shortcut["texts"])[
        :_MOST_LISTED
    ]
