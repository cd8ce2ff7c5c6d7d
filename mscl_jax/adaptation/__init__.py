"""Stages that follow source-only training and see target text, though never its labels."""

from collections.abc import Callable

from mscl_jax.adaptation import cfd, cldfa, man_moe
from mscl_jax.adaptation.stages import Stages
from mscl_jax.inference.bundle import Bundle
from mscl_jax.training.fitting import Fitted

SYSTEMS: dict[str, Callable[[Stages, Bundle], Fitted[Bundle]]] = {
    "cfd": cfd.adapt,
    "man_moe": man_moe.adapt,
    "cldfa": cldfa.adapt,
}
