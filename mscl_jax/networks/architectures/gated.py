"""The model of MAN-MoE (Chen et al. 2019): gates mix experts, one for each source domain."""

import flax.linen as nn
import jax
import jax.numpy as jnp

from mscl_jax.core.types import Array, Outputs, Prediction, PyTree, Tokens
from mscl_jax.networks.architectures.base import Architecture


class _Mixture(nn.Module):
    experts: int
    classes: int = 0  # If set, the experts give logits, and otherwise features.

    @nn.compact
    def __call__(self, inputs: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The experts' outputs, mixed, and the gate's logits."""
        shape = self.experts, self.classes or inputs.shape[-1]
        init = nn.initializers.normal(0.02) if self.classes else nn.initializers.lecun_normal()
        each = nn.DenseGeneral(shape, kernel_init=init, name="experts")(inputs)
        # The gate learns to read its inputs, and does not shape them.
        gate = nn.Dense(self.experts, name="gate")(jax.lax.stop_gradient(inputs))
        outputs = each if self.classes else nn.tanh(each)
        return (nn.softmax(gate)[..., None] * outputs).sum(axis=1), gate


class Gated(Architecture):
    """One mixture refines the private vector, and another classifies it beside the shared one."""

    kind = "gated"
    has_parts_per_domain = True

    def setup(self) -> None:
        self.shared, self.private = self.encoder_spec.build(), self.encoder_spec.build()
        self.shared_projection = self.make_projection()
        self.private_projection = self.make_projection()
        self.private_experts = _Mixture(len(self.task.domains))
        self.classifier = _Mixture(len(self.task.domains), classes=len(self.task.labels))

    def __call__(self, tokens: Tokens, domains: Array) -> Outputs:
        return self._classify(tokens)

    def predict(self, tokens: Tokens) -> Prediction:
        outputs = self._classify(tokens)
        return Prediction(outputs.logits[None], outputs.features)

    def _classify(self, tokens: Tokens) -> Outputs:
        shared = self.shared_projection(self.shared(tokens))
        private, first_gate = self.private_experts(self.private_projection(self.private(tokens)))
        squashed = self.config.head_class.squashed(shared)
        logits, second_gate = self.classifier(jnp.concatenate([squashed, private], axis=-1))
        gates = jnp.stack([first_gate, second_gate])
        return Outputs(logits, shared, private, gate_logits=gates)

    @nn.nowrap
    def place_encoder_params(self, encoder_params: PyTree) -> PyTree:
        return {"shared": encoder_params, "private": encoder_params}

    @nn.nowrap
    def place_classifier(self, dense: PyTree) -> PyTree:
        kernel = jnp.concatenate([dense["kernel"], 0 * dense["kernel"]])  # The shared half first.
        each = dense | {"kernel": kernel}
        count = len(self.task.domains)
        return {"classifier": {"experts": {k: jnp.stack([v] * count, -2) for k, v in each.items()}}}
