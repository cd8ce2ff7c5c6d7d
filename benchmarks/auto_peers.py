"""What `mscl auto` has to beat: TF-IDF, and MiniLM and SetFit with the same time.

A peer gets 40 minutes of one core's own time, which is more work than 20 minutes on two cores.
Its scoring of the targets is free. Run each under `taskset -c N`, beside any other work.
"""

import argparse
import json
import time
from pathlib import Path
from typing import Any

import jax
import numpy as np

from benchmarks.auto_corpora import CORPORA, RECORDS, data_settings, small_encoder
from benchmarks.harness import publish
from mscl_jax.config import Config
from mscl_jax.config.loading import configure
from mscl_jax.core.devices import data_mesh
from mscl_jax.core.process import configure_process
from mscl_jax.data.splits import Splits, make_splits
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.training.trainer import Trainer
from mscl_jax.networks.tasks.choosing import task_for
from mscl_jax.reading.loading import load_examples
from mscl_jax.runs.running import run

_SECONDS, _TIMED_STEPS, _VALIDATIONS, _BATCH, _TOKENS = 2400, 16, 6, 16, 180
_MOST_VALIDATED = 1000  # They only pick a checkpoint.


def tf_idf(config: Config, splits: Splits, scratch: Path) -> dict[str, Any]:
    """On characters for languages, and on words for the rest."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.pipeline import make_pipeline
    from sklearn.svm import LinearSVC

    grams: dict[str, Any] = {"ngram_range": (1, 2)}
    if config.data.corpus == "langid":
        grams = {"analyzer": "char", "ngram_range": (1, 3)}
    task, start = task_for(splits.task, config.data), time.process_time()
    features = TfidfVectorizer(sublinear_tf=True, max_features=200_000, **grams)
    peer = make_pipeline(features, LinearSVC(random_state=0))
    peer.fit(splits.train.texts, task.encode(splits.train.labels))
    answers = np.log(np.eye(len(task.labels)) + 1e-9)
    unsure = {"loss": None, "calibration_error": None}
    scores = {
        name: task.score(part.labels, answers[peer.predict(part.texts)]) | unsure
        for name, part in splits.targets.by_domain().items()
    }
    return {"seconds": round(time.process_time() - start, 1), "targets": scores}


def minilm(config: Config, splits: Splits, scratch: Path) -> dict[str, Any]:
    """Fully tuned. The best of six checkpoints is chosen on the sources. It resumes."""
    if not (plan := scratch.with_suffix(".json")).exists():
        plan.parent.mkdir(parents=True, exist_ok=True)
        plan.write_text(json.dumps(int(_SECONDS / _step_seconds(config, splits))))
    config.data.validation_size = _MOST_VALIDATED
    config.train.max_steps = steps = json.loads(plan.read_text())
    config.train.eval_every = -(-steps // _VALIDATIONS)
    results = run(config, scratch)
    return {
        "steps": steps,
        "selected_step": results["selected_step"],
        "targets": results["targets"],
    }


def _step_seconds(config: Config, splits: Splits) -> float:
    setup, task = Setup.of(config, data_mesh()), task_for(splits.task, config.data)
    trainer = Trainer(setup, task, splits.train, Inputs().encoder(setup, splits.train))
    state = trainer.initial_state()
    for _ in range(2):  # The first round compiles.
        start = time.process_time()
        for step in range(_TIMED_STEPS):
            state, _ = jax.block_until_ready(trainer.step(state, step))
    return (time.process_time() - start) / _TIMED_STEPS


def setfit(config: Config, splits: Splits, scratch: Path) -> dict[str, Any]:
    """Its usual two stages: the body on pairs of texts, then a logistic regression on all rows."""
    import datasets
    from setfit import SetFitModel, Trainer, TrainingArguments

    task, train = task_for(splits.task, config.data), splits.train
    targets = task.encode(train.labels)
    rows = datasets.Dataset.from_dict({"text": list(train.texts), "label": targets.tolist()})

    def trained(steps: int) -> tuple[Any, float]:
        model = SetFitModel.from_pretrained(config.encoder.name)
        model.model_body.max_seq_length = _TOKENS
        # It lists every pair of its rows, unless it is given a number of draws for each.
        draws = -(-steps * _BATCH // (2 * len(train)))
        options = {"batch_size": _BATCH, "max_steps": steps, "num_iterations": draws}
        arguments = TrainingArguments(str(scratch), save_strategy="no", report_to="none", **options)
        trainer, start = Trainer(model, arguments, rows), time.process_time()
        trainer.train_embeddings(rows["text"], rows["label"], args=arguments)
        return model, (time.process_time() - start) / steps

    model, _ = trained(steps := int(_SECONDS / trained(_TIMED_STEPS)[1]))
    model.fit(list(train.texts), targets.tolist(), num_epochs=1)
    scores = {
        name: task.score(part.labels, np.log(np.asarray(model.predict_proba(list(part.texts)))))
        for name, part in splits.targets.by_domain().items()
    }
    return {"steps": steps, "targets": scores}


def main() -> None:
    peers = {"tf_idf": tf_idf, "minilm": minilm, "setfit": setfit}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=peers)
    parser.add_argument("corpus", choices=CORPORA)
    parser.add_argument("--scratch", type=Path, default=Path("runs/auto_peers"))
    parser.add_argument("--records", type=Path, default=RECORDS)
    options = parser.parse_args()
    configure_process()
    tuning = {
        "encoder.name": small_encoder(options.corpus),
        "encoder.pooling": "mean",
        "encoder.max_length": _TOKENS,
        "train.batch_size": _BATCH,
        "train.learning_rate": 5e-5,
        "train.selection_metric": "macro_f1",
        "train.log_every": 200,
    }
    config = configure(Config(method="erm"), data_settings(options.corpus) | tuning)
    splits = make_splits(load_examples(config.data), config.data).unseen()
    scratch = options.scratch / f"{options.corpus}_{options.peer}"
    record = peers[options.peer](config, splits, scratch)
    publish(record, options.records / options.corpus / f"{options.peer}.json")


if __name__ == "__main__":
    main()
