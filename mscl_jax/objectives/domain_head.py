"""Linear classifiers of the source domain: the papers' adversary (d), generator (g) and gates."""

import dataclasses

import jax
import jax.numpy as jnp

from mscl_jax.core import roles
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.core.types import Batch, Metrics, Outputs, PyTree
from mscl_jax.objectives.base import Objective
from mscl_jax.objectives.risk import cross_entropy
from mscl_jax.ops.reversal import reverse_gradient


@dataclasses.dataclass(slots=True)
class DomainConfig:
    adversarial_weight: float = roles.tuning(0.003)  # Lambda, or lambda_d.
    generative_weight: float = roles.tuning(0.001)  # Lambda_g.
    # The share of the run over which the reversal grows from 0 to 1.
    reversal_warmup: float = roles.tuning(0.0, within=roles.SHARE)


def linear_head(key: jax.Array, inputs: int, outputs: int) -> PyTree:
    return {"kernel": 0.02 * jax.random.normal(key, (inputs, outputs)), "bias": jnp.zeros(outputs)}


class DomainHead(Objective):
    """Teaches the private vector, or z in a model without one, to show the domain."""

    name = "domain_head"

    def check(self, task: TaskSpec, batch_size: int) -> None:
        task.require_several_domains("A domain classifier")

    def init(self, key: jax.Array, task: TaskSpec, outputs: Outputs) -> tuple[PyTree, None]:
        # Private vectors are as long as z.
        return linear_head(key, outputs.features.shape[1], len(task.domains)), None

    def inputs(self, outputs: Outputs, progress: jax.Array) -> jax.Array:
        return outputs.features if outputs.private is None else outputs.private

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        logits = self.inputs(outputs, progress) @ params["kernel"] + params["bias"]
        loss, metrics = cross_entropy(logits, batch.domains, batch.mask)
        return loss, state, metrics


class Adversary(DomainHead):
    """Teaches z to hide the domain. Lambda is `weight` alone: the reversal only flips the sign."""

    name = "adversary"

    warmup: float = 0.0

    def inputs(self, outputs: Outputs, progress: jax.Array) -> jax.Array:
        scale = jnp.where(progress < self.warmup, progress / jnp.maximum(self.warmup, 1e-9), 1.0)
        return reverse_gradient(outputs.features, scale)


class Gates(Objective):
    """Teaches each gate to send a source text to its own domain's expert."""

    name = "gates"

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        assert outputs.gate_logits is not None
        each_gate = jax.vmap(cross_entropy, in_axes=(0, None, None))
        losses, metrics = each_gate(outputs.gate_logits, batch.domains, batch.mask)
        return losses.sum(), state, {"accuracy": metrics["accuracy"].mean()}
