"""Losses over each source domain's own risk: IRMv1, V-REx and group DRO, after DomainBed."""

import dataclasses

import jax
import jax.numpy as jnp

from mscl_jax.core import roles
from mscl_jax.core.task_spec import TaskSpec
from mscl_jax.core.types import Batch, Metrics, Outputs, PyTree
from mscl_jax.objectives.base import require_two_of_each_domain
from mscl_jax.objectives.risk import Risk
from mscl_jax.ops.reductions import group_sums, masked_mean, members


@dataclasses.dataclass(slots=True)
class IrmConfig:
    weight: float = roles.tuning(100.0)
    # The share of the run in which the weight is at most 1.
    warmup: float = roles.tuning(0.1, within=roles.BELOW_ONE)


@dataclasses.dataclass(slots=True)
class VrexConfig:
    weight: float = roles.tuning(10.0)
    warmup: float = roles.tuning(0.1, within=roles.BELOW_ONE)


@dataclasses.dataclass(slots=True)
class GroupDroConfig:
    # Eta: how fast weight moves to the domains that do worst.
    step_size: float = roles.tuning(0.01)


class _Penalty(Risk):
    warmup: float = 0.0

    @property
    def starts_at(self) -> float:
        return self.warmup

    def check(self, task: TaskSpec, batch_size: int) -> None:
        require_two_of_each_domain(self.name, task, batch_size)

    def penalty(self, logits: jax.Array, batch: Batch, membership: jax.Array) -> jax.Array:
        raise NotImplementedError

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, PyTree, Metrics]:
        penalty = self.penalty(outputs.logits, batch, members(batch.domains, batch.mask))
        damping = jnp.where(progress < self.warmup, jnp.maximum(self.weight, 1), 1)
        return penalty / damping, state, {"penalty": penalty}


class Irm(_Penalty):
    """The squared slope of each domain's risk as its logits are scaled (Arjovsky et al. 2019)."""

    name = "irm"

    def penalty(self, logits: jax.Array, batch: Batch, membership: jax.Array) -> jax.Array:
        _, slopes = jax.jvp(lambda scale: self.row_losses(scale * logits, batch), (1.0,), (1.0,))
        # Products of two different rows' slopes: a row's own square would bias the estimate.
        counts = membership.sum(axis=0)
        products = group_sums(slopes, membership) ** 2 - group_sums(slopes**2, membership)
        return masked_mean(products / jnp.maximum(counts * (counts - 1), 1), counts > 1)


class Vrex(_Penalty):
    """The variance of the domains' risks (Krueger et al. 2021)."""

    name = "vrex"

    def penalty(self, logits: jax.Array, batch: Batch, membership: jax.Array) -> jax.Array:
        risks, is_present = _risks(self, logits, batch, membership)
        return masked_mean(jnp.square(risks - masked_mean(risks, is_present)), is_present)


class GroupDro(Risk):
    """Cross-entropy, weighted towards the domains where it is highest (Sagawa et al. 2020)."""

    name = "group_dro"

    step_size: float = 0.01

    def check(self, task: TaskSpec, batch_size: int) -> None:
        task.require_several_domains("group_dro")

    def init(self, key: jax.Array, task: TaskSpec, outputs: Outputs) -> tuple[None, jax.Array]:
        return None, jnp.zeros(len(task.domains))  # Logits of the domains' weights.

    def __call__(
        self, params: PyTree, state: PyTree, outputs: Outputs, batch: Batch, progress: jax.Array
    ) -> tuple[jax.Array, jax.Array, Metrics]:
        membership = jax.nn.one_hot(batch.domains, len(state)) * batch.mask[:, None]
        risks, _ = _risks(self, outputs.logits, batch, membership)
        state += self.step_size * jax.lax.stop_gradient(risks)
        weights = jax.nn.softmax(state)
        return (weights * risks).sum(), state - state.max(), {"largest_weight": weights.max()}


def _risks(
    risk: Risk, logits: jax.Array, batch: Batch, membership: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """Each domain's mean loss, or 0, and whether the batch has the domain."""
    losses, counts = risk.row_losses(logits, batch), membership.sum(axis=0)
    return group_sums(losses, membership) / jnp.maximum(counts, 1), counts > 0
