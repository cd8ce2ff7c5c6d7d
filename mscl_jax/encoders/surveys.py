"""A survey: one pass through a transformer that gives several readouts' vectors side by side."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeGuard

import jax
import jax.numpy as jnp

from mscl_jax.core.types import Tokens
from mscl_jax.encoders.base import EncoderSpec
from mscl_jax.encoders.hypotheses import Hypotheses
from mscl_jax.encoders.pretrained import TransformerSpec
from mscl_jax.encoders.readouts import FirstToken, Mean, Readout, mean_state
from mscl_jax.ops.packing import Layout

Part = tuple[int, str]  # A layer, counted from 1, and a pooling.


@dataclasses.dataclass(frozen=True)
class _SideBySide(Readout):
    kind = "survey"

    parts: tuple[Part, ...]

    def __call__(self, backbone: Any, tokens: Tokens) -> jax.Array:
        layout, (depths, poolings) = Layout.of(tokens), zip(*self.parts, strict=True)
        states = map(backbone.output_of, backbone.handed_on(tokens, depths))
        vectors = [
            mean_state(packed, tokens, layout) if pooling == Mean.kind else layout.firsts(packed)
            for packed, pooling in zip(states, poolings, strict=True)
        ]
        return jnp.concatenate(vectors, axis=-1)

    def size(self, hidden_size: int) -> int:
        return len(self.parts) * hidden_size


class Survey(NamedTuple):
    spec: EncoderSpec
    wanted: tuple[slice, ...]  # Where the vectors lie of the encoders that it stands for.
    spare: tuple[slice, ...] = ()  # And where others do.

    @classmethod
    def plain(cls, spec: EncoderSpec, count: int = 1) -> "Survey":
        return cls(spec, (slice(None),) * count)


def _is_plain(spec: EncoderSpec) -> TypeGuard[TransformerSpec]:
    return isinstance(spec, TransformerSpec) and bool(spec.readout.hub_pooling)


def _part(spec: TransformerSpec) -> Part:
    return spec.layers, spec.readout.kind


def _survey(spec: TransformerSpec, parts: Sequence[Part], wanted: Sequence[Part]) -> Survey:
    size, parts = spec.hidden_size, sorted(set(parts))
    columns = {part: slice(at * size, (at + 1) * size) for at, part in enumerate(parts)}
    wide = dataclasses.replace(spec, layers=parts[-1][0], readout=_SideBySide(tuple(parts)))
    spare = tuple(columns[part] for part in parts if part not in wanted)
    return Survey(wide, tuple(columns[part] for part in wanted), spare)


def middle_layer(layers: int) -> int:
    """Layers above it are fitted to the checkpoint's own task, and often suit another less."""
    return 2 * layers // 3


def _with_middle_layer(spec: TransformerSpec, readout: Hypotheses) -> Survey:
    wider = dataclasses.replace(readout, layer=middle_layer(spec.layers))
    wide, size = dataclasses.replace(spec, readout=wider), spec.vector_size
    return Survey(wide, (slice(size),), (slice(size, None),) * bool(wider.layer))


def uncut(spec: EncoderSpec) -> EncoderSpec:
    """The same function, computed as a survey does: with every token in the last layer."""
    return _survey(spec, [_part(spec)], []).spec if _is_plain(spec) else spec


def usual_surveys(spec: EncoderSpec) -> list[Survey]:
    """Those of its checkpoint that hold its vector, by depth. The first needs no more weights.

    Each has both poolings of its last layer, and of those a half and two thirds of the way up.
    """
    if isinstance(spec, TransformerSpec) and isinstance(spec.readout, Hypotheses):
        return [] if spec.readout.layer else [_with_middle_layer(spec, spec.readout)]
    if not _is_plain(spec):
        return []
    found = []
    for top in [spec.layers] if spec.has_final_norm else range(spec.layers, 2 * spec.layers + 2):
        depths = {top} if spec.has_final_norm else {top, middle_layer(top), top // 2} - {0}
        if spec.layers in depths:
            parts = [(depth, pooling.kind) for depth in depths for pooling in [FirstToken, Mean]]
            found.append(_survey(spec, parts, [_part(spec)]))
    return found


def joint_survey(specs: Sequence[EncoderSpec]) -> Survey | None:
    """For encoders that have the same weights as far as each goes, if one pass can serve all."""
    if len({dataclasses.replace(spec, dropout=0) for spec in specs}) == 1:
        return Survey.plain(specs[0], len(specs))
    plain = list(filter(_is_plain, specs))
    backbones = {dataclasses.replace(s, dropout=0, layers=0, readout=Mean()) for s in plain}
    if len(plain) < len(specs) or len(backbones) > 1:
        return None
    return _survey(plain[0], parts := list(map(_part, plain)), parts)
