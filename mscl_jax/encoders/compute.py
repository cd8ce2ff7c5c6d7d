"""How an encoder's function is computed on the devices at hand. A saved model holds none of it."""

import dataclasses

import jax
from jax.sharding import NamedSharding

from mscl_jax.ops.attention import Kernel


@dataclasses.dataclass(frozen=True)
class Compute:
    dtype: str = "float32"  # Of the large products. Weights, norms and softmax stay float32.
    rematerialize: bool = False
    attention_kernel: Kernel | None = None
    batch_sharding: NamedSharding | None = None  # Set when the parameters are sharded too.
    is_cpu: bool = False
    low_rank: int = 0  # If set, each dense layer adds a product of two thin matrices (LoRA).
    # The embeddings and so many layers have no dropout, and `Tokens.states` may stand for them.
    frozen_layers: int = 0

    @property
    def halves_only_factors(self) -> bool:
        """A CPU is fastest if a product's result, and all between products, stays float32."""
        return self.is_cpu and self.dtype == "bfloat16"

    def keep_split(self, activations: jax.Array) -> jax.Array:
        """Has the compiler move sharded weights, and leave [shards, ...] activations in place."""
        sharding = self.batch_sharding
        if sharding is None or activations.shape[0] % sharding.num_devices:
            return activations
        return jax.lax.with_sharding_constraint(activations, sharding)
