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

_MOST_TEXTS = 256  # Enough to place one number for each label.
_BIAS_VARIANCE = 10.0  # Of the prior, which keeps a label with no example within reach.


def starting_classifier(
    setup: Setup, task: Task, encoder: EncoderSource, examples: Examples
) -> dict[str, np.ndarray]:
    """Some words are likelier in any text, so their scores are shifted by the training texts'."""
    assert encoder.load_words
    config = setup.config
    dense = encoder.load_words(config.cloze.words_for(task.labels))
    if config.cloze.start == ClozeStart.RAW:
        return dense
    sample = examples[np.random.default_rng(0).permutation(len(examples))[:_MOST_TEXTS]]
    vectorize = Vectorizer(encoder, setup.prediction_compute, setup.mesh)
    scores = vectorize(encoder.tokenizer.encode(sample.texts)) @ dense["kernel"]
    # What a text adds to all the words says nothing of a choice among them.
    common = 0 if task.is_multi_label else scores.mean(axis=1, keepdims=True)
    medians = np.median(scores - common, axis=0)
    scale, bias = 1.0, np.zeros_like(medians)
    if config.cloze.start == ClozeStart.FITTED and not config.data.has_no_labels:
        scale, bias = _fit(task, scores - medians, task.encode(sample.labels))
    return {"kernel": scale * dense["kernel"], "bias": bias - scale * medians}


def _fit(task: Task, scores: np.ndarray, targets: np.ndarray) -> tuple[float, np.ndarray]:
    from scipy import optimize

    @jax.jit
    @jax.value_and_grad
    def loss(values: jax.Array) -> jax.Array:
        log_scale, bias = values[0], values[1:]
        prior = (log_scale**2 + jnp.square(bias).sum() / _BIAS_VARIANCE) / 2
        return task.row_losses(jnp.exp(log_scale) * scores + bias, targets, None).sum() + prior

    found = optimize.minimize(loss, np.zeros(1 + scores.shape[1]), jac=True).x
    return float(np.exp(found[0])), found[1:].astype(np.float32)
