"""What descriptions of the labels give alone, on each corpus of up to seven labels.

The sentences are model-written, once, from the labels' names and before any score was seen.
"""

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any

import mscl_jax
from benchmarks.harness import publish
from benchmarks.twelve_corpora import sample, sources_and_targets
from mscl_jax.data.examples import Examples

_ROWS_ALONE = 200
_REVIEWS = {name: f"This review is {name}." for name in ["negative", "positive"]}
_FEELINGS = ["anger", "disgust", "fear", "joy", "sadness", "surprise"]
DESCRIPTIONS = {
    "amazon": _REVIEWS,
    "pheme": {
        "rumour": "This reports a claim that is not confirmed yet.",
        "non-rumour": "This is an opinion or an established fact.",
    },
    "fdu_mtl": _REVIEWS,
    "tweets": {name: f"This tweet is {name}." for name in ["negative", "neutral", "positive"]},
    "stance": {
        "favor": "The author is in favor of {pair}.",
        "against": "The author is against {pair}.",
        "neutral": "The author takes no side on {pair}.",
    },
    "issues": {
        "bug": "This reports a bug.",
        "feature": "This asks for a new feature.",
        "question": "This asks a question.",
    },
    "technical_debt": {
        "technical debt": "This code is a hack, or needs more work.",
        "ordinary comment": "This describes what the code does.",
    },
    "unfair_clauses": {name: f"This clause is {name} to the user." for name in ["fair", "unfair"]},
    "emotions": {name: f"The author feels {name}." for name in _FEELINGS}
    | {"neutral": "The author shows no emotion."},
    "sarcasm": {name: f"The author is being {name}." for name in ["sarcastic", "sincere"]},
}


def _scored(model: mscl_jax.Model, rows: Examples) -> dict[str, Any]:
    """Over all the targets' rows together."""
    answers = model._bundle.predict(rows.texts).log_probabilities
    scores = model._bundle.task.score(rows.labels, answers)
    return {"rows": len(rows), "macro_f1": scores["macro_f1"], "accuracy": scores["accuracy"]}


def _alone(corpus: str) -> dict[str, Any]:
    model = mscl_jax.Model(mscl_jax.auto(descriptions=DESCRIPTIONS[corpus])._bundle, {}, "bfloat16")
    print(corpus, scores := _scored(model, sample(sources_and_targets(corpus)[1], _ROWS_ALONE)))
    return scores


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    with tempfile.TemporaryDirectory() as os.environ["MSCL_CACHE_DIR"]:
        record = {"corpora": {corpus: _alone(corpus) for corpus in DESCRIPTIONS}}
    publish(record, Path("results/benchmarks/descriptions_alone.json"))


if __name__ == "__main__":
    main()
