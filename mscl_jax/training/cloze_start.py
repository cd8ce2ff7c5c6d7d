"""The classifier that a cloze starts with: the checkpoint's scores for each label's words."""

import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.data.examples import Examples
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.encoders.config import ClozeStart
from mscl_jax.inference.forward_pass import Vectorizer
from mscl_jax.tasks.base import Task
from mscl_jax.training.setup import Setup
from mscl_jax.types import Array

Dense = dict[str, np.ndarray]
_MOST_TEXTS = 256  # With more, training by steps takes over.
# The priors, in logits. The second was best on Amazon's left-out sources, with 60 labels.
_BIAS_DEVIATION, _CHANGE_DEVIATION = 3.0, 1.0


def starting_classifier(
    setup: Setup, task: Task, encoder: EncoderSource, examples: Examples
) -> Dense:
    """Some words are likelier in any text, so their scores are shifted by the training texts'."""
    assert encoder.load_words
    config = setup.config
    dense = encoder.load_words(config.cloze.words_for(task.labels))
    if config.cloze.start == ClozeStart.RAW:
        return dense
    sample = examples[np.random.default_rng(0).permutation(len(examples))[:_MOST_TEXTS]]
    vectorize = Vectorizer(encoder, setup.prediction_compute, setup.mesh)
    vectors = vectorize(encoder.tokenizer.encode(sample.texts))
    scores = vectors @ dense["kernel"]
    # What a text adds to all the words says nothing of a choice among them.
    common = 0 if task.is_multi_label else scores.mean(axis=1, keepdims=True)
    centred = {"kernel": dense["kernel"], "bias": -np.median(scores - common, axis=0)}
    if config.cloze.start == ClozeStart.CENTRED or config.data.has_no_labels:
        return centred
    return _fitted(task, centred, vectors, task.encode(sample.labels))


def _fitted(task: Task, start: Dense, vectors: np.ndarray, targets: np.ndarray) -> Dense:
    """A logistic regression whose prior is a multiple of `start`."""
    from scipy import optimize

    mean, classes = vectors.mean(axis=0), len(task.labels)
    spread = max(float(np.sqrt(vectors.var(axis=0).sum())), 1e-6)

    def classifier(values: Array) -> dict[str, jax.Array]:
        scale, bias = jnp.exp(values[0]), values[1 : 1 + classes] * _BIAS_DEVIATION
        change = values[1 + classes :].reshape(-1, classes) * (_CHANGE_DEVIATION / spread)
        return {
            "kernel": scale * start["kernel"] + change,
            "bias": scale * start["bias"] + bias - mean @ change,
        }

    @jax.jit
    @jax.value_and_grad
    def loss(values: jax.Array) -> jax.Array:
        with jax.default_matmul_precision("highest"):  # The line search needs smooth values.
            dense = classifier(values)
            logits = vectors @ dense["kernel"] + dense["bias"]
        return task.row_losses(logits, targets, None).sum() + jnp.square(values).sum() / 2

    zeros = np.zeros(1 + classes + start["kernel"].size)
    found = optimize.minimize(loss, zeros, jac=True, method="L-BFGS-B").x
    return jax.device_get(classifier(found.astype(np.float32)))
