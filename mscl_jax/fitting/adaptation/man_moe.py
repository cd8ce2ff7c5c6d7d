"""MAN-MoE (Chen et al. 2019): gated experts, and an adversary over sources and targets alike."""

from mscl_jax.fitting.adaptation.stages import Stage, Stages
from mscl_jax.fitting.fitted import Fitted
from mscl_jax.models.bundle import Bundle


def adapt(stages: Stages, start: Bundle) -> Fitted[Bundle]:
    pools = stages.target.pools
    return stages.run(Stage("adversarial", pools, (stages.adversary(len(pools)),)), start)
