"""Picks among a model's candidate predictions, which `cond` makes once for each source domain."""

from typing import Any

from mscl_jax.networks.config import DomainChoice
from mscl_jax.networks.tasks.base import Task


def least_entropy(task: Task, candidates: Any, choice: DomainChoice) -> Any:
    """From log-probabilities [candidates, texts, classes], the surest for each text or for all."""
    entropy = task.entropies(candidates)
    if choice == DomainChoice.PER_SET:
        return candidates[entropy.sum(axis=1).argmin()]
    return candidates[
        entropy.argmin(axis=0), entropy.__array_namespace__().arange(entropy.shape[1])
    ]
