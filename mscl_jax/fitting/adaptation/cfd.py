"""CFd (Ye et al. 2020): self-training, with class-aware feature self-distillation."""

import dataclasses
import math

import numpy as np

from mscl_jax.fitting.adaptation.stages import Stage, Stages
from mscl_jax.fitting.fitted import Fitted
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.forward_pass import Vectorizer
from mscl_jax.networks.tasks.single_label import SingleLabel
from mscl_jax.objectives.unlabelled import FeatureDistillation, PseudoLabelCentre, SoftLabelRisk


def adapt(stages: Stages, start: Bundle) -> Fitted[Bundle]:
    config, intra, pools = stages.config.cfd, stages.config.intra, stages.target.pools
    texts, model = np.concatenate(pools), start
    features = _pretrained_features(stages, texts)
    for number in range(1, config.rounds + 1):
        trust = number / config.rounds
        count = math.ceil(trust * config.confident_share * len(texts))
        objectives = (
            SoftLabelRisk(trust),
            FeatureDistillation(config.distillation_weight, features.shape[1]),
            PseudoLabelCentre(intra.weight, intra.decay),
        )
        labels = pseudo_labels(model.predict(texts).log_probabilities, count)
        is_last = number == config.rounds
        fitted = stages.run(
            Stage(f"round_{number}", pools, objectives, is_last, labels, features), model
        )
        model = fitted.bundle
    return fitted


def pseudo_labels(log_probabilities: np.ndarray, count: int) -> np.ndarray:
    """One-hot rows for `count` texts, and zeros for the rest. Classes take turns, surest first."""
    guesses, entropy = (
        SingleLabel.guess(log_probabilities),
        SingleLabel.entropies(log_probabilities),
    )
    turns = np.empty(len(guesses), int)
    for label in np.unique(guesses):
        rows = np.flatnonzero(guesses == label)
        turns[rows[entropy[rows].argsort(kind="stable")]] = np.arange(len(rows))
    chosen = np.lexsort([entropy, turns])[:count]
    labels = np.zeros_like(log_probabilities)
    labels[chosen, guesses[chosen]] = 1
    return labels


def _pretrained_features(stages: Stages, texts: np.ndarray) -> np.ndarray:
    """The mean token state of the encoder as it was before any training."""
    encoder, setup = stages.first.encoder, stages.first.setup
    pooled = dataclasses.replace(encoder, spec=encoder.spec.averaging())
    return Vectorizer(pooled, setup.prediction_compute, setup.mesh)(encoder.tokenizer.encode(texts))
