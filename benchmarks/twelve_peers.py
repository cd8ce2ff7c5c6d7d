"""What `mscl auto` has to beat on the twelve corpora. Neither peer is tuned to a corpus."""

import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.twelve_corpora import columns_of, small_encoder, write_rows
from mscl_jax.config import Config
from mscl_jax.config.loading import configure
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.process import configure_process
from mscl_jax.data.examples import Examples
from mscl_jax.data.splits import make_splits
from mscl_jax.data.texts import sides
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.networks.tasks.choosing import task_for
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.reading.loading import load_examples
from mscl_jax.runs.running import run

_SECONDS, _TIMED_STEPS, _VALIDATIONS = 540, 32, 6  # Starting and validating take the last minute.
_TUNING = {
    "encoder.pooling": "mean",
    "encoder.max_length": 180,
    "data.validation_fraction": 0.1,
    "data.validation_size": 500,
    "train.batch_size": 16,
    "train.learning_rate": 5e-5,
    "train.selection_metric": "macro_f1",
    "train.gradient_ratios": False,
    "train.log_every": 200,
}


def tf_idf(corpus: str, sources: Examples, rows: Examples, scratch: Path) -> dict[str, Any]:
    """scikit-learn's linear SVM, on characters for languages and on words for the rest."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    def joined(part: Examples) -> list[str]:
        return [" ".join(sides(text)) for text in part.texts]

    grams: dict[str, Any] = {"ngram_range": (1, 2)}
    if corpus == "languages":
        grams = {"analyzer": "char", "ngram_range": (1, 3)}
    task, start = SingleLabel(tuple(sorted(set(sources.labels))), ()), time.monotonic()
    features = TfidfVectorizer(sublinear_tf=True, max_features=200_000, **grams)
    peer = make_pipeline(features, LinearSVC(random_state=0))
    peer.fit(joined(sources), task.encode(sources.labels))
    seconds, answers = round(time.monotonic() - start, 1), np.eye(len(task.labels))
    scores = {
        name: {"n": len(part), **task.tally(part.labels, answers[peer.predict(joined(part))])}
        for name, part in rows.by_domain().items()
    }
    return {"wall_seconds": seconds, "targets": scores}


def tune_minilm(corpus: str, sources: Examples, scratch: Path) -> dict[str, Any]:
    """Fully, for as many steps as fit. The best of six checkpoints is chosen on the sources."""
    configure_process()
    write_rows(table := scratch / "sources.csv", sources)
    data = {"data.path": str(table), "data.pair_column": "pair" * ("pair" in columns_of(sources))}
    encoder = {"encoder.name": small_encoder(corpus)}
    config = configure(Config(method="erm"), _TUNING | data | encoder)
    config.train.max_steps = steps = int(_SECONDS / _step_seconds(config))
    config.train.eval_every, start = -(-steps // _VALIDATIONS), time.monotonic()
    selected = run(config, scratch / "run")["selected_step"]
    seconds = round(time.monotonic() - start, 1)
    return {"wall_seconds": seconds, "steps": steps, "selected_step": selected}


def _step_seconds(config: Config) -> float:
    splits = make_splits(load_examples(config.data), config.data)
    setup, task = Setup.of(config, data_mesh()), task_for(splits.task, config.data)
    trainer = Trainer(setup, task, splits.train, Inputs().encoder(setup, splits.train))
    state = trainer.initial_state()
    for _ in range(2):  # The first round compiles.
        start = time.monotonic()
        for step in range(_TIMED_STEPS):
            state, _ = jax.block_until_ready(trainer.step(state, step))
    return (time.monotonic() - start) / _TIMED_STEPS
