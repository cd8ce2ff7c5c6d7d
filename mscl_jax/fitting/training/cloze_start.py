"""The classifier that starts from words: the checkpoint's own scores for each label's."""

import numpy as np

from mscl_jax.data.examples import Examples
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.encoders.wording import ClozeStart
from mscl_jax.fitting.logistic import DenseWeights, Prior, solve
from mscl_jax.fitting.setup import Setup
from mscl_jax.models.forward_pass import Vectorizer
from mscl_jax.networks.tasks.base import Task

_MOST_TEXTS = 256  # With more, training by steps takes over.
# The priors, in logits. The second was best on Amazon's left-out sources, with 60 labels.
_BIAS_DEVIATION, _CHANGE_DEVIATION = 3.0, 1.0


def starting_classifier(
    setup: Setup, task: Task, encoder: EncoderSource, examples: Examples
) -> DenseWeights:
    """Some words are likelier in any text, so their scores are shifted by the training texts'."""
    config = setup.config
    assert encoder.load_words and config.wording
    dense = encoder.load_words(config.label_words(task.labels))
    if (start := config.wording.adjustment(not config.data.has_no_labels)) == ClozeStart.RAW:
        return dense
    sample = examples[np.random.default_rng(0).permutation(len(examples))[:_MOST_TEXTS]]
    if encoder.vectors_of:
        vectors = encoder.vectors_of(sample.texts)
    else:
        is_split = config.train.shard_parameters
        vectorize = Vectorizer(encoder, setup.prediction_compute, setup.mesh, is_split)
        vectors = vectorize(encoder.tokenizer.encode(sample.texts))
    scores = vectors @ dense["kernel"]
    # What a text adds to all the words says nothing of a choice among them.
    common = 0 if task.is_multi_label else scores.mean(axis=1, keepdims=True)
    centred = {"kernel": dense["kernel"], "bias": -np.median(scores - common, axis=0)}
    if start == ClozeStart.CENTRED:
        return centred
    return _fitted(task, centred, vectors, task.encode(sample.labels))


def _fitted(
    task: Task, start: DenseWeights, vectors: np.ndarray, targets: np.ndarray
) -> DenseWeights:
    """A logistic regression whose prior is a multiple of `start`."""
    spread = max(float(np.sqrt(vectors.var(axis=0).sum())), 1e-6)
    prior = Prior(np.array([_CHANGE_DEVIATION / spread]), _BIAS_DEVIATION, start, keeps_sign=True)
    return solve(task, vectors, task.marks(targets), task.is_known(targets), prior)
