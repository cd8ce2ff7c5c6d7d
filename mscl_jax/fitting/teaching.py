"""Distillation: a trained model answers the texts, and a cheaper one learns its probabilities."""

import contextlib
import dataclasses
import hashlib
import logging
from collections.abc import Sequence

import numpy as np

from mscl_jax.core.errors import Damaged, listed, require
from mscl_jax.core.files import cache_folder, read_arrays, write_arrays
from mscl_jax.core.hardware import Precision
from mscl_jax.core.storage import locate
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.labels import LabelSet
from mscl_jax.data.texts import Text, copy_key
from mscl_jax.fitting.adaptation.texts import read_texts
from mscl_jax.fitting.file_hashes import file_hashes_of
from mscl_jax.fitting.material import Material
from mscl_jax.fitting.setup import Setup
from mscl_jax.models.loading import load_model
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.tasks.base import Task

_logger = logging.getLogger(__name__)
_CHUNK_TEXTS = 512  # The most work that an interruption costs.


@dataclasses.dataclass(frozen=True)
class Lesson:
    """What a model is fitted to. Without a teacher, just the training rows."""

    examples: Examples
    probabilities: np.ndarray | None = None  # [texts, classes]
    unlabelled: Sequence[Text] = ()  # Those of its texts that only the teacher has labelled.
    teacher_domains: tuple[str, ...] = ()
    teacher_saw_target_text: bool = False

    @classmethod
    def of(cls, setup: Setup, material: Material) -> "Lesson":
        config, task, known = setup.config, material.task, material.train
        if not config.distil.teacher:
            return cls(known)
        teacher = load_model(locate(config.distil.teacher))
        require(
            set(teacher.task.labels) == set(task.labels)
            and teacher.task.is_multi_label == task.is_multi_label
            and bool(teacher.pair_columns) == bool(config.data.pair_column),
            f"The teacher has the labels {listed(teacher.task.labels)}, and the data has "
            f"{listed(task.labels)}. Those must agree, as must data.multi_label and pair_column.",
        )
        more = _unlabelled(setup, material.held_out)
        answers = _answers(teacher, [*known.texts, *more], setup, repr(file_hashes_of(config)))
        answers = answers[:, [teacher.task.labels.index(label) for label in task.labels]]
        given, taught = task.encode(known.labels), answers[: len(known)]
        taught[:] = np.where(task.is_known(given), (taught + task.marks(given)) / 2, taught)

        guesses = task.decide(np.log(answers[len(known) :]))[0]
        labels = [LabelSet.of(guess) if task.is_multi_label else guess for guess in guesses]
        rows = (
            Example(text, label, known.domains[0]) for text, label in zip(more, labels, strict=True)
        )
        met = teacher.trained_on.domains, teacher.evidence.saw_target_text
        return cls(known + Examples.of(rows), answers, more, *met)

    def has_met(self, targets: Examples) -> bool:
        return (
            self.teacher_saw_target_text
            or not set(targets.domains).isdisjoint(self.teacher_domains)
            or not set(map(copy_key, self.unlabelled)).isdisjoint(map(copy_key, targets.texts))
        )

    def by_margin(self, task: Task) -> Examples:
        """For a fit that takes labels alone: each counts as much as the teacher is sure of it."""
        if self.probabilities is None:
            return self.examples
        second, first = np.sort(self.probabilities, axis=1)[:, -2:].T
        margins = (
            abs(2 * self.probabilities - 1).mean(axis=1) if task.is_multi_label else first - second
        )
        return dataclasses.replace(self.examples, weights=self.examples.weights * margins)


def _unlabelled(setup: Setup, held_out: Examples) -> list[Text]:
    if not (name := setup.config.distil.unlabelled):
        return []
    texts = read_texts("distil.unlabelled", name, setup.config.data)
    keys = set(map(copy_key, held_out.texts))
    kept = [text for text in texts if copy_key(text) not in keys]
    if left_out := len(texts) - len(kept):
        _logger.info(
            "%d unlabelled texts are held-out rows of the sources too, and are left out.", left_out
        )
    return kept


def _answers(teacher: StoredModel, texts: list[Text], setup: Setup, identity: str) -> np.ndarray:
    """Kept on disk, so that a resumed run or another student does not ask again."""
    dtype = setup.prediction_compute.dtype
    precision = (
        Precision.AUTO if setup.config.train.precision == Precision.AUTO else Precision(dtype)
    )
    chunks = [texts[start : start + _CHUNK_TEXTS] for start in range(0, len(texts), _CHUNK_TEXTS)]
    teacher, parts = teacher.on(setup.mesh, precision).settled_on(chunks), list[np.ndarray]()
    for chunk in chunks:
        key = hashlib.sha256(ascii([identity, precision, dtype, chunk]).encode()).hexdigest()[:32]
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
