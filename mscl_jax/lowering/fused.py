"""Functions that ONNX Runtime computes in one pass, where their primitives would take several."""

import math
from collections.abc import Callable
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.lowering.graph import Value
from mscl_jax.lowering.operands import Step


@jax.jit
def _whole_layer_norm(values: jax.Array, epsilon: float, scale: Any, bias: Any = 0.0) -> jax.Array:
    return nn.standardize(values, epsilon=epsilon) * scale + bias


def keeping_norms_whole(call: Callable[..., Any], args: Any, kwargs: Any, context: Any) -> Any:
    """For `nn.intercept_methods`: a plain layer norm becomes one equation, in anyone's module."""
    norm = context.module
    is_call = type(norm) is nn.LayerNorm and context.method_name == "__call__" and not kwargs
    is_plain = is_call and norm.use_scale and norm.reduction_axes == norm.feature_axes == -1
    if not is_plain or norm.is_initializing():
        return call(*args, **kwargs)
    names = ["scale", "bias"] if norm.use_bias else ["scale"]
    weights = [jnp.asarray(norm.get_variable("params", name)) for name in names]
    return _whole_layer_norm(*args, norm.epsilon, *weights)


def _layer_norm(step: Step) -> Value:
    epsilon: Any = step.operands[1].known
    weights = map(step.whole, range(2, len(step.operands)))
    return step.graph.op("LayerNormalization", step.whole(), *weights, epsilon=float(epsilon))


def _gelu(step: Step) -> Value:
    """In the very form that ONNX Runtime looks for."""
    values = step.whole()
    return values * (step.graph.op("Erf", values / math.sqrt(2)) + 1) * 0.5


# By the name of a jitted function, here or in `ops.activations`.
RULES: dict[str, Callable[[Step], Value]] = {
    "_whole_layer_norm": _layer_norm,
    "exact_gelu": _gelu,
    "last_axis_softmax": lambda step: step.graph.op("Softmax", step.whole()),
}
