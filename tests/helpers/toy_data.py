"""Labelled texts that a tiny model can learn."""

import csv

import numpy as np

CUES = {"bad": ["awful", "poor"], "good": ["great", "fine"]}
TOPICS = {"books": "novel", "films": "actor", "tools": "drill", "toys": "doll"}
FILLERS = ["the", "a", "was", "is", "it", "very", "and", "my"]


def toy_rows(per_domain=40, seed=0):
    """Texts of mixed length, each with one word for its label and one for its domain."""
    rng, rows = np.random.default_rng(seed), []
    for domain, topic in TOPICS.items():
        for index in range(per_domain):
            label = list(CUES)[index % 2]
            words = [rng.choice(CUES[label]), topic, *rng.choice(FILLERS, rng.integers(2, 12))]
            rows.append([" ".join(rng.permutation(words)), label, domain])
    return rows


def write_csv(path, rows, header=("text", "label", "domain")):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def read_csv(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def memorable_rows(domains=("a", "b", "c"), per_domain=60, seed=0):
    """Labels by chance and a word of its own in each text: only recall can beat 50%."""
    rng = np.random.default_rng(seed)
    return [
        ["".join(rng.choice(list("abcdefghijklmnop"), 12)), rng.choice(list(CUES)), domain]
        for domain in domains
        for _ in range(per_domain)
    ]
