"""The entailment readout: it reads each text once with each of some sentences, its hypotheses.

The tokenizer gives a text only once. Setting it beside each hypothesis is part of the network, so
that batches, caches and exports need know nothing of them.
"""

import dataclasses
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np

from mscl_jax.core.types import Tokens
from mscl_jax.encoders.readouts import POOLER, Readout, StoredHead, mean_state
from mscl_jax.ops.packing import Layout, take


@dataclasses.dataclass(frozen=True)
class Hypotheses(Readout):
    """Side by side, for each: the state that the checkpoint's last dense layer would judge."""

    kind = "hypotheses"

    openings: tuple[tuple[int, ...], ...]  # Each one's ids before a pair's second text,
    endings: tuple[tuple[int, ...], ...]  # and after it, or after a single text.
    closing: int  # So many special tokens end a row.
    between: tuple[int, ...] = ()  # The ids that part the two texts of a pair.
    averages: bool = False  # The classifier reads the mean state, and not the first.
    layer: int = 0  # If set, that layer's mean state for each comes after all of those.

    def __post_init__(self) -> None:  # JSON has lists.
        object.__setattr__(self, "between", tuple(self.between))
        for name in ["openings", "endings"]:
            object.__setattr__(self, name, tuple(map(tuple, getattr(self, name))))

    def __call__(self, backbone: Any, tokens: Tokens) -> jax.Array:
        spec, layout = backbone.spec, Layout.of(each := self._beside_each(tokens))
        depths = [self.layer] * bool(self.layer) + [spec.layers]
        is_cut = not self.averages
        *middle, last = map(backbone.output_of, backbone.handed_on(each, depths, is_cut))
        pooled = last if is_cut else mean_state(last, each, layout)
        parts = [StoredHead(spec, spec.pooler, name=POOLER)(pooled)]
        parts += [mean_state(states, each, layout) for states in middle]
        shape = *tokens.lengths.shape, self.readings * spec.hidden_size
        return jnp.concatenate([part.reshape(shape) for part in parts], axis=-1)

    def _beside_each(self, tokens: Tokens) -> Tokens:
        """Each row becomes one for each hypothesis, in their order."""
        layout, (shards, count) = Layout.of(tokens), tokens.lengths.shape
        rows = jax.lax.collapse(layout.to_rows(jnp.asarray(tokens.ids)), 0, 2)
        length = jnp.reshape(tokens.lengths, (-1, 1, 1))
        second = end = length - self.closing
        if self.between:
            second = (rows == self.between[0]).argmax(axis=1)[:, None, None] + len(self.between)
        opening, ending = (np.array([[len(i)] for i in p]) for p in [self.openings, self.endings])
        sizes, added = opening + ending, np.array(self.added_ids, np.int32)
        starts, width = sizes.cumsum(axis=0) - sizes, tokens.width + int(sizes.max())

        # Places in the added ids, followed by the row's own.
        places = jnp.arange(width)
        sources = len(added) + places - sizes
        for is_before, source in [
            (places < end + sizes, starts + places - end),
            (places < end + opening, len(added) + places - opening),
            (places < second + opening, starts + places - second),
            (places < second, len(added) + places),
        ]:
            sources = jnp.where(is_before, source, sources)
        is_token = (places < length + sizes) & (length > 0)
        table = jnp.concatenate([jnp.broadcast_to(added, (rows.shape[0], len(added))), rows], 1)
        ids = take(table, jax.lax.collapse(jnp.where(is_token, sources, 0), 1, 3))
        if tokens.is_padded:
            return Tokens.of_padded(ids.reshape(is_token.shape), is_token)
        capacity = self.readings * tokens.ids.shape[1] + count * len(added)
        lengths = is_token.sum(axis=2).reshape(shards, -1)
        empty = Tokens(jnp.zeros((shards, capacity), ids.dtype), lengths, width)
        return empty.replace(ids=Layout.of(empty).from_rows(ids.reshape(shards, -1, width)))

    @property
    def readings(self) -> int:
        return len(self.endings)

    @property
    def added_ids(self) -> tuple[int, ...]:
        return sum((a + b for a, b in zip(self.openings, self.endings, strict=True)), ())

    def size(self, hidden_size: int) -> int:
        return self.readings * hidden_size * (2 if self.layer else 1)

    def renumbered(self, ids: np.ndarray) -> Self:
        def moved(old: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(ids.searchsorted(old).tolist())

        openings, endings = (tuple(map(moved, part)) for part in [self.openings, self.endings])
        between = moved(self.between)
        return dataclasses.replace(self, openings=openings, endings=endings, between=between)

    def checkpoint_name(self, spec: Any, module: str) -> str:
        return getattr(spec.pooler, module).removeprefix(f"{spec.hub_names[1]}.")
