"""Texts whose labels a model can only partly learn, from sources and from a domain that differs."""

import numpy as np

from tests.helpers.toy_data import FILLERS

_CUES = {"bad": ["awful", "poor", "broken"], "good": ["great", "fine", "lovely"]}
_NEW_CUES = {"bad": ["soggy", "stale", "burnt"], "good": ["tasty", "crisp", "fresh"]}


def noisy_rows(domain, count, seed=0, good=0.5, new_words=0.0, truthful=0.8):
    """Each of three cues speaks for the text's label with the chance `truthful`."""
    rng, rows = np.random.default_rng([seed, *domain.encode()]), []
    for _ in range(count):
        label, other = ("good", "bad") if rng.random() < good else ("bad", "good")
        cues = _NEW_CUES if rng.random() < new_words else _CUES
        words = [rng.choice(cues[label if rng.random() < truthful else other]) for _ in range(3)]
        words += [f"{domain}{rng.integers(20)}", *rng.choice(FILLERS, rng.integers(4, 12))]
        rows.append([" ".join(rng.permutation(words)), label, domain])
    return rows


def source_rows(per_domain=200, **settings):
    return [row for name in "abcd" for row in noisy_rows(name, per_domain, **settings)]


def columns(rows):
    return dict(zip(["text", "label", "domain"], map(list, zip(*rows, strict=True)), strict=False))
