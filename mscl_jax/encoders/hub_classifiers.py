"""The classifiers that transformers puts on its encoders, and which of our heads they can hold."""

import dataclasses
import sys

import numpy as np

from mscl_jax.core.types import PyTree
from mscl_jax.encoders.config import Pooling
from mscl_jax.encoders.layers import NORM_EPSILON

Weights = dict[str, np.ndarray]  # By PyTorch's names, and in its layout.


@dataclasses.dataclass(frozen=True)
class HubClassifier:
    """Two dense layers on the first token, of which the first is as wide as the encoder."""

    width: int = sys.maxsize
    activation: str = "tanh"  # Between them. With none, it is the paper's tanh and norm.
    names: tuple[str, ...] = ()  # Of those layers.

    def widest(self, size: int) -> int:
        """The widest z, up to that size, that it can hold."""
        return min(size, self.width)

    def obstacle(self, pooling: str, size: int, is_normed: bool, classes: int) -> str | None:
        """Why it cannot compute a head with a z of that size, if it cannot."""
        if pooling != Pooling.FIRST:
            return "transformers reads the first token. Train with encoder.pooling=first"
        is_linear = size == 0 and self.activation == "relu" and 2 * classes <= self.width
        if is_linear or (not is_normed and 0 < size <= self.width):
            return None
        return (
            "transformers has no such head. Train with --config.model.head=huggingface, and a "
            f"model.projection_size from 1 to {self.width}"
        )

    def weights(self, params: PyTree, temperature: float) -> Weights:
        """From the parameters of a model with one encoder."""
        second = params["classifier"]
        if "projection" in params:
            first = params["projection"]["dense"]
        else:
            # A linear head passes through a ReLU, as relu(x) - relu(-x) = x.
            first = {name: np.concatenate([v, -v], axis=-1) for name, v in second.items()}
            identity = np.eye(len(second["bias"]), dtype=np.float32)
            second = {"kernel": np.concatenate([identity, -identity]), "bias": 0 * second["bias"]}
        # Units of zeros fill ours up.
        spare, (hidden, output) = (0, self.width - len(first["bias"])), self.names
        return {
            f"{hidden}.weight": np.pad(first["kernel"].T, [spare, (0, 0)]),
            f"{hidden}.bias": np.pad(first["bias"], spare),
            f"{output}.weight": np.pad(second["kernel"].T, [(0, 0), spare]) / temperature,
            f"{output}.bias": second["bias"] / temperature,
        }


@dataclasses.dataclass(frozen=True)
class NormedClassifier(HubClassifier):
    """ModernBERT's, which is the paper's head. Copying our units keeps the norm's statistics."""

    activation: str = ""
    epsilon: float = NORM_EPSILON

    def widest(self, size: int) -> int:
        return max((n for n in range(1, size + 1) if self.width % n == 0), default=0)

    def obstacle(self, pooling: str, size: int, is_normed: bool, classes: int) -> str | None:
        if self.epsilon != NORM_EPSILON:
            return f"its norms' epsilon is not {NORM_EPSILON}, and transformers has one for all"
        if size and self.width % size == 0:
            return None
        return f"its head is wider. Use a model.projection_size that divides {self.width}"

    def weights(self, params: PyTree, temperature: float) -> Weights:
        dense, norm = params["projection"]["dense"], params["projection"]["norm"]
        kernel, bias = params["classifier"]["kernel"], params["classifier"]["bias"]
        copies = self.width // len(kernel)
        return {
            "head.dense.weight": np.tile(dense["kernel"], copies).T,
            "head.dense.bias": np.tile(dense["bias"], copies),
            "head.norm.weight": np.tile(norm["scale"], copies),
            "classifier.weight": np.tile(kernel.T, copies) / (copies * temperature),
            # Their norm has no bias.
            "classifier.bias": (bias + norm["bias"] @ kernel) / temperature,
        }
