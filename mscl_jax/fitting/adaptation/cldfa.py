"""CLDFA (Xu and Yang 2017): distillation over translations, with an adversary on either side."""

import dataclasses

import numpy as np

from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.texts import text_key
from mscl_jax.fitting.adaptation.stages import Stage, Stages
from mscl_jax.fitting.fitted import Fitted
from mscl_jax.models.bundle import Bundle
from mscl_jax.objectives.unlabelled import SoftLabelRisk


def adapt(stages: Stages, start: Bundle) -> Fitted[Bundle]:
    originals, translations = stages.target.pairs.T
    # The teacher learns not to tell its labelled texts from the originals that it will label.
    taught = stages.run(Stage("teacher", [originals], (stages.adversary(1),), is_last=False), start)
    teacher = taught.bundle
    answers, task = teacher.predict(originals).log_probabilities, teacher.task

    # Source texts cannot judge a student of another language. Agreeing with the teacher can.
    is_held_out = _held_out(translations, stages.config.data.validation_fraction)
    validation = Examples.of(
        Example(text, label, "translations")
        for text, label in zip(
            translations[is_held_out], task.decide(answers[is_held_out])[0], strict=True
        )
    )
    temperature, targets = stages.config.cldfa.temperature, np.concatenate(stages.target.pools)
    soft_labels = np.exp(task.log_probabilities(answers[~is_held_out] / temperature))
    student = Stage(
        "student",
        [translations[~is_held_out], targets],
        (SoftLabelRisk(temperature=temperature), stages.adversary(2)),
        soft_labels=np.pad(soft_labels, [(0, len(targets)), (0, 0)]),
        validation=validation,
    )
    fitted = stages.run(student, teacher)
    # Reports choose by `validation`, and a teacher that gives one answer is easy to agree with.
    return dataclasses.replace(
        fitted, validation=taught.validation, teacher_agreement=fitted.validation
    )


def _held_out(texts: np.ndarray, fraction: float) -> np.ndarray:
    """At least one distinct text on each side, with its copies."""
    distinct = sorted(set(texts), key=lambda text: (text_key(text), text))
    chosen = set(distinct[: min(max(round(fraction * len(distinct)), 1), len(distinct) - 1)])
    return np.array([text in chosen for text in texts])
