"""Architectures: all that prediction needs, over any encoder."""

from mscl_jax.networks.architectures.base import Architecture
from mscl_jax.networks.architectures.experts import Experts
from mscl_jax.networks.architectures.gated import Gated
from mscl_jax.networks.architectures.shared_private import Conditional, Generative
from mscl_jax.networks.architectures.single import Single

ARCHITECTURES: dict[str, type[Architecture]] = {
    architecture.kind: architecture
    for architecture in (Single, Generative, Conditional, Experts, Gated)
}
