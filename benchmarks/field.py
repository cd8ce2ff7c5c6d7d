"""Encoders on a sample of each corpus's sources, left out in turn. It reads no target.

It shows the order in which `mscl auto` should try them.
"""

import argparse
import dataclasses
import functools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

import mscl_jax
from benchmarks.harness import publish
from benchmarks.twelve_corpora import (
    CORPORA,
    columns_of,
    sample,
    small_encoder,
    sources_and_targets,
)
from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.process import configure_process, release_programs
from mscl_jax.data.examples import Examples
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.fitting import frozen_encoder
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.logistic import solve_head
from mscl_jax.fitting.setup import Setup
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.racing import portfolio, wordings

_ROWS, _ROWS_OF_LONG_TEXTS, _FOLDS = 900, {"amazon": 600, "issues": 600}, 3
_COSTS, _TILTS = (1.0, 8.0), (0.0, 0.5, 1.0)
_TUNED = {
    "train.tuning": "full",
    "train.learning_rate": 1e-4,
    "train.batch_size": 16,
    "train.epochs": 2,
    "train.balance": "class",
    "train.eval_every": 10**9,
    "train.gradient_ratios": False,
    "data.validation_fraction": 0.05,
}


def sampled(corpus: str) -> tuple[Examples, np.ndarray]:
    """With rare labels enriched; and each label's rows in the whole."""
    rows = sample(sources_and_targets(corpus)[0], 10**9)
    _, ids, counts = np.unique(rows.labels, return_inverse=True, return_counts=True)
    ranks = np.empty(len(rows))
    for label, count in enumerate(counts):
        ranks[ids == label] = np.arange(count) / count**0.25
    return rows[np.argsort(ranks, kind="stable")[: _ROWS_OF_LONG_TEXTS.get(corpus, _ROWS)]], counts


def field(corpus: str, rows: Examples) -> dict[str, Config]:
    """Of one checkpoint the deepest goes first, since its pass serves the others."""
    families = {each.small.name: each for each in [portfolio.english(), portfolio.multilingual()]}
    family = families[small_encoder(corpus)]
    is_pair, labels = "pair" in columns_of(rows), tuple(sorted(set(rows.labels)))
    usual = {"encoder.pooling": "mean", "encoder.max_length": 128, "train.tuning": "frozen"}
    usual |= {"encoder.tail_length": 0 if is_pair else 64, "data.pair_column": "pair" * is_pair}
    base, found = configure(Config(method="erm"), usual), dict[str, dict[str, Any]]()
    encoders = {"MiniLM": family.small, "RoBERTa": family.masked[0], "DeBERTa": family.entailing[0]}
    for title, (name, middle) in encoders.items():
        found[f"{title}, last layer"] = {"encoder.name": name}
        found[f"{title}, middle layer"] = {"encoder.name": name, "encoder.layer": middle}
    for name, _ in family.embedding[:1]:
        found["e5"] = {"encoder.name": name, "encoder.prefix": "" if is_pair else "query: "}
    if words := wordings.cloze_settings(base, labels):
        found["RoBERTa, cloze"] = {"encoder.name": family.masked[0].name} | words
    name, middle = family.entailing[0]
    entailing = {"encoder.name": name, "model.head": "entailment"}
    found["DeBERTa, entailment and middle layer"] = entailing | {"entailment.layer": middle}
    found["DeBERTa, entailment"] = entailing
    found["MiniLM, fine-tuned"] = _TUNED | {"encoder.name": family.small.name}
    return {title: configure(base, settings) for title, settings in found.items()}


def encoder_of(config: Config, rows: Examples) -> EncoderSource:
    setup = Setup.of(config, data_mesh())
    return frozen_encoder.cached(Inputs().encoder(setup, rows), setup)


def _folds(rows: Examples) -> list[np.ndarray]:
    """For each, whether a row is left out."""
    _, ids, sizes = np.unique(rows.domains, return_inverse=True, return_counts=True)
    folds = (np.argsort(np.argsort(-sizes, kind="stable")) % _FOLDS)[ids]
    return [folds == fold for fold in np.unique(folds)]


def _frozen_logits(config: Config, rows: Examples, task: SingleLabel) -> Iterator[list[np.ndarray]]:
    """For each cost, of each fold's left-out rows."""
    encoder, targets = encoder_of(config, rows), task.encode(rows.labels)
    assert encoder.vectors_of
    words = encoder.load_words and encoder.load_words(config.label_words(task.labels))
    vectors, marks = encoder.vectors_of(rows.texts), task.marks(targets)
    for cost in _COSTS:
        found = []
        for is_out in _folds(rows):
            sizes = marks[~is_out].sum(axis=0)
            shares = np.tile(sizes.mean() / sizes[targets[~is_out], None], len(sizes))
            dense = solve_head(task, vectors[~is_out], marks[~is_out], shares, cost, words)
            found.append(vectors[is_out] @ dense["kernel"] + dense["bias"])
        yield found


def _tuned_logits(config: Config, rows: Examples, task: SingleLabel) -> Iterator[list[np.ndarray]]:
    """With one setting alone, since each costs a run for every fold."""
    found = []
    for is_out in _folds(rows):
        fitted = mscl_jax.fit(config, columns_of(rows[~is_out]))._bundle
        model = dataclasses.replace(fitted, temperature=1.0)  # Too few rows have calibrated it.
        assert model.task.labels == task.labels
        found.append(model.predict(rows.texts[is_out]).log_probabilities)
    release_programs()
    yield found


def _score(config: Config, rows: Examples, counts: np.ndarray) -> float:
    """Macro-F1 at the labels' true shares, with the best setting and the best tilt toward those."""
    task = SingleLabel(tuple(sorted(set(rows.labels))), ())
    targets = task.encode(rows.labels)
    weights, scores = (counts / np.bincount(targets))[targets], []
    answering = _frozen_logits if config.train.tuning == "frozen" else _tuned_logits
    for answers in answering(config, rows, task):
        found = []
        for is_out, logits in zip(_folds(rows), answers, strict=True):
            tally = functools.partial(task.tally, rows.labels[is_out], weights=weights[is_out])
            found.append([tally(logits + tilt * np.log(counts))["macro_f1"] for tilt in _TILTS])
        scores.append(np.mean(found, axis=0).max())
    return round(float(max(scores)), 4)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=Path("results/benchmarks/field.json"))
    parser.add_argument("--resume", action="store_true", help="keep the scores in the output")
    output = (options := parser.parse_args()).output
    scores = json.loads(output.read_text())["corpora"] if options.resume else {}
    configure_process()
    for corpus in CORPORA:
        if corpus != "languages":  # N-grams leave no encoder a chance there.
            rows, counts = sampled(corpus)
            own = scores.setdefault(corpus, {})
            for name, config in field(corpus, rows).items():
                if name not in own:
                    own[name] = _score(config, rows, counts)
                    publish({"corpora": scores}, output)


if __name__ == "__main__":
    main()
