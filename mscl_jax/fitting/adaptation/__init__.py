"""Stages that follow source-only training and see target text, though never its labels."""

from collections.abc import Callable

from mscl_jax.fitting.adaptation import cfd, cldfa, man_moe
from mscl_jax.fitting.adaptation.stages import Stages
from mscl_jax.fitting.fitted import Fitted
from mscl_jax.models.bundle import Bundle

SYSTEMS: dict[str, Callable[[Stages, Bundle], Fitted[Bundle]]] = {
    "cfd": cfd.adapt,
    "man_moe": man_moe.adapt,
    "cldfa": cldfa.adapt,
}
