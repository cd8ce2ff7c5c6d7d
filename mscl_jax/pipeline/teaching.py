"""Distillation: a trained model answers the texts, and a cheaper one learns its probabilities."""

import contextlib
import dataclasses
import hashlib
import logging

import numpy as np

from mscl_jax.adaptation.texts import read_texts
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.labels import LabelSet
from mscl_jax.data.texts import Text, copy_key
from mscl_jax.errors import Damaged, listed, require
from mscl_jax.inference.loading import load_model
from mscl_jax.inference.stored import StoredModel
from mscl_jax.pipeline.prepared_data import PreparedData
from mscl_jax.runtime.files import cache_folder, read_arrays, write_arrays
from mscl_jax.runtime.hardware import Precision
from mscl_jax.runtime.storage import locate
from mscl_jax.tasks.base import Task
from mscl_jax.training.setup import Setup

_logger = logging.getLogger(__name__)
_CHUNK_TEXTS = 512  # The most work that an interruption costs.


@dataclasses.dataclass(frozen=True)
class Lesson:
    """What a model is fitted to. Without a teacher, just the training rows."""

    examples: Examples
    probabilities: np.ndarray | None = None  # [texts, classes]
    has_target_text: bool = False

    @classmethod
    def of(cls, setup: Setup, data: PreparedData) -> "Lesson":
        config, task, splits = setup.config, data.task, data.splits
        if not config.distil.teacher:
            return cls(splits.train)
        teacher = load_model(locate(config.distil.teacher))
        require(
            set(teacher.task.labels) == set(task.labels)
            and teacher.task.is_multi_label == task.is_multi_label
            and bool(teacher.pair_columns) == bool(config.data.pair_column),
            f"The teacher has the labels {listed(teacher.task.labels)}, and the data has "
            f"{listed(task.labels)}. Those must agree, as must data.multi_label and pair_column.",
        )
        more, known = _unlabelled(setup, data), splits.train
        answers = _answers(
            teacher, [*known.texts, *more], setup, repr(data.fingerprint.file_hashes)
        )
        answers = answers[:, [teacher.task.labels.index(label) for label in task.labels]]
        given, taught = task.encode(known.labels), answers[: len(known)]
        taught[:] = np.where(task.is_known(given), (taught + task.marks(given)) / 2, taught)

        guesses = task.decide(np.log(answers[len(known) :]))[0]
        labels = [LabelSet.of(own) if task.is_multi_label else own for own in guesses]
        rows = (
            Example(text, label, known.domains[0]) for text, label in zip(more, labels, strict=True)
        )
        targets = set(map(copy_key, splits.targets.texts))
        has_target_text = teacher.evidence.saw_target_text or any(
            copy_key(t) in targets for t in more
        )
        knows_target = not set(splits.targets.domains).isdisjoint(teacher.trained_on.domains)
        return cls(known + Examples.of(rows), answers, has_target_text or knows_target)

    def by_margin(self, task: Task) -> Examples:
        """For a fit that takes labels alone: each counts as much as the teacher is sure of it."""
        if self.probabilities is None:
            return self.examples
        second, first = np.sort(self.probabilities, axis=1)[:, -2:].T
        margins = (
            abs(2 * self.probabilities - 1).mean(axis=1) if task.is_multi_label else first - second
        )
        return dataclasses.replace(self.examples, weights=self.examples.weights * margins)


def _unlabelled(setup: Setup, data: PreparedData) -> list[Text]:
    if not (name := setup.config.distil.unlabelled):
        return []
    texts = read_texts("distil.unlabelled", name, setup.config.data)
    held_out = set(map(copy_key, (data.splits.validation + data.splits.source_test).texts))
    kept = [text for text in texts if copy_key(text) not in held_out]
    if left_out := len(texts) - len(kept):
        _logger.info(
            "%d unlabelled texts are held-out rows of the sources too, and are left out.", left_out
        )
    return kept


def _answers(teacher: StoredModel, texts: list[Text], setup: Setup, identity: str) -> np.ndarray:
    """Kept on disk, so that a resumed run or another student does not ask again."""
    precision = Precision(setup.prediction_compute.dtype)
    chunks = [texts[start : start + _CHUNK_TEXTS] for start in range(0, len(texts), _CHUNK_TEXTS)]
    teacher, parts = teacher.on(setup.mesh, precision).settled_on(chunks), list[np.ndarray]()
    for chunk in chunks:
        key = hashlib.sha256(ascii([identity, precision, chunk]).encode()).hexdigest()[:32]
        path = cache_folder("teachers") / f"{key}.npz"
        # Hosts predict together, so none may skip a chunk that another lacks.
        if not setup.mesh.is_multi_process:
            with contextlib.suppress(Damaged):
                parts += read_arrays(path, "answers")
                continue
        _logger.info("The teacher has answered %d of %d texts.", sum(map(len, parts)), len(texts))
        parts.append(teacher.predict(chunk).log_probabilities)
        write_arrays(path, answers=parts[-1])
    return np.maximum(np.exp(np.concatenate(parts), dtype=np.float32), 1e-30)
