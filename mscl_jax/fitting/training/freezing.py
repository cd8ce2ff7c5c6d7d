"""Sets apart the parameters that do not learn. They get no gradient and no moments in Adam."""

import dataclasses

from flax import traverse_util

from mscl_jax.core.errors import require
from mscl_jax.core.types import PyTree
from mscl_jax.encoders import low_rank
from mscl_jax.networks.architectures import Architecture


@dataclasses.dataclass(frozen=True)
class Freezing:
    keeps_pretrained: bool = False  # Of the encoders, only LoRA's factors learn.
    lowest_layers: int = 0  # Of these and the embeddings, nothing does.

    def split(self, model: Architecture, params: PyTree) -> tuple[PyTree, PyTree]:
        """Those that learn, and the others, or None if there are none."""
        depths = traverse_util.flatten_dict(model.depths(params))
        deepest = max(depths.values())
        require(
            not deepest or self.lowest_layers < deepest,
            f"train.frozen_layers is {self.lowest_layers}, and the encoder has {deepest - 1}.",
        )

        def is_fixed(path: tuple[str, ...]) -> bool:
            is_low = self.lowest_layers > 0 and depths[path] >= deepest - self.lowest_layers
            is_kept = self.keeps_pretrained and path[-1] not in {low_rank.DOWN, low_rank.UP}
            return depths[path] > 0 and (is_low or is_kept)

        flat = traverse_util.flatten_dict(params)
        fixed = {path: flat.pop(path) for path in filter(is_fixed, depths)}
        if not fixed:
            return params, None
        return traverse_util.unflatten_dict(flat), traverse_util.unflatten_dict(fixed)


def overlay(tree: PyTree, part: PyTree) -> PyTree:
    """Nested dicts, with `part`'s leaves added or in place of their own."""
    if not (isinstance(tree, dict) and isinstance(part, dict)):
        return tree if part is None else part
    return tree | {name: overlay(tree.get(name), value) for name, value in part.items()}
