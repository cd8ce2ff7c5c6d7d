"""LoRA (Hu et al. 2022): a dense layer's change, learned as a product of two thin matrices."""

import flax.linen as nn
import jax

from mscl_jax.core.types import PyTree

DOWN, UP = "lora_down", "lora_up"
_SCALE = 2.0  # The paper's alpha over its rank.


class LowRankDense(nn.Dense):
    rank: int = 1

    @nn.compact
    def __call__(self, inputs: jax.Array) -> jax.Array:
        outputs = super().__call__(inputs)
        uniform = nn.initializers.variance_scaling(1 / 3, "fan_in", "uniform")
        down = self.param(DOWN, uniform, (inputs.shape[-1], self.rank))
        up = self.param(UP, nn.initializers.zeros, (self.rank, self.features))
        thin = inputs.astype(outputs.dtype) @ down.astype(outputs.dtype)
        return outputs + thin @ (_SCALE * up).astype(outputs.dtype)


def folded(params: PyTree) -> PyTree:
    """The same function's parameters for plain dense layers."""
    if not isinstance(params, dict):
        return params
    plain = {name: folded(value) for name, value in params.items() if name not in {DOWN, UP}}
    if DOWN in params:
        change = jax.numpy.matmul(params[DOWN], params[UP], precision="highest")
        plain["kernel"] = params["kernel"] + _SCALE * change
    return plain
