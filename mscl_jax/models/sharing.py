"""Members of an ensemble that have weights in common store and hold them once, and share a pass."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np
from flax import traverse_util
from jax.sharding import Mesh

from mscl_jax.core.hardware import Precision
from mscl_jax.core.types import Array
from mscl_jax.data.texts import Text
from mscl_jax.data.tokenizers import Encoded, Tokenizer
from mscl_jax.encoders.surveys import joint_survey
from mscl_jax.models import stored
from mscl_jax.models.bundle import LENT, Bundle
from mscl_jax.models.eight_bits import EightBitReader
from mscl_jax.models.forward_pass import Vectorizer
from mscl_jax.models.stored import StoredModel


def _common(ours: dict[str, Array], theirs: dict[str, Array]) -> list[str]:
    def is_same(first: Array, second: Array) -> bool:
        # Weights that differ nearly always do so at once.
        parts = [slice(1)] * bool(first.ndim) + [...]
        return first is second or all(np.array_equal(first[at], second[at]) for at in parts)

    return [name for name in ours if name in theirs and is_same(ours[name], theirs[name])]


def _loan(member: StoredModel, earlier: Sequence[StoredModel]) -> tuple[int, list[str]] | None:
    """The one that has most of its pretrained encoder's weights, and their names."""
    if not (isinstance(member, Bundle) and member.sole_encoder):
        return None
    keys = member.model.place_encoder_params({}).keys()
    ours = {name: array for name, array in member.weights.items() if name.split("/")[0] in keys}
    loans = [
        (at, names)
        for at, other in enumerate(earlier)
        if isinstance(other, Bundle) and (names := _common(ours, other.weights))
    ]
    return max(loans, key=lambda loan: sum(ours[name].size for name in loan[1]), default=None)


def save_members(members: Sequence[StoredModel], folders: Sequence[Path]) -> list[int | None]:
    """Returns the member, if any, whose folder holds the rest of each one's weights."""
    loans = [_loan(member, members[:at]) for at, member in enumerate(members)]
    for member, loan, folder in zip(members, loans, folders, strict=True):
        if loan and isinstance(member, Bundle):
            member = member.with_weights(
                {k: v for k, v in member.weights.items() if k not in loan[1]}
            )
        member.save(folder)
    return [loan[0] if loan else None for loan in loans]


def load_borrower(folder: Path, lender: StoredModel) -> Bundle:
    lent = lender.weights if isinstance(lender, Bundle) else {}
    local, description = stored.read_description(folder)
    return Bundle.from_description(local, description | {LENT: lent})


def place_members(
    members: Sequence[StoredModel], mesh: Mesh, precision: Precision
) -> list[StoredModel]:
    placed: list[StoredModel] = []
    for at, member in enumerate(members):
        if (loan := _loan(member, members[:at])) and isinstance(member, Bundle):
            lender = placed[loan[0]]
            assert isinstance(lender, Bundle)
            member = member.with_weights(member.weights | {k: lender.weights[k] for k in loan[1]})
        placed.append(member.on(mesh, precision))
    for group in _groups(members, mesh, precision):
        bundles = [bundle for at in group if isinstance(bundle := placed[at], Bundle)]
        for at, bundle in zip(group, _reading_together(bundles, mesh, precision), strict=True):
            placed[at] = bundle
    return placed


def _groups(members: Sequence[StoredModel], mesh: Mesh, precision: Precision) -> list[list[int]]:
    """Of those that one pass can serve, with the deepest first."""
    networks = {
        at: (member, encoder.spec, traverse_util.flatten_dict(encoder.load_params(), sep="/"))
        for at, member in enumerate(members)
        if isinstance(member, Bundle) and (encoder := member.sole_encoder)
    }

    def serves(leader: int, follower: int) -> bool:
        (first, deep, theirs), (second, spec, ours) = networks[leader], networks[follower]
        return (
            first.reads_in_int8(mesh, precision) == second.reads_in_int8(mesh, precision)
            and first.tokenizer.settings() == second.tokenizer.settings()
            and joint_survey([deep, spec]) is not None
            and len(_common(ours, theirs)) == len(ours)
        )

    groups: dict[int, list[int]] = {}
    for at in sorted(networks, key=lambda at: -len(networks[at][2])):
        groups.setdefault(next((first for first in groups if serves(first, at)), at), []).append(at)
    return [group for group in groups.values() if len(group) > 1]


def _reading_together(bundles: list[Bundle], mesh: Mesh, precision: Precision) -> list[Bundle]:
    leader = bundles[0]
    survey = joint_survey([bundle.model.encoder_spec for bundle in bundles])
    encoder, compute = leader.sole_encoder, leader.model.encoder_spec.compute
    assert survey and encoder
    if leader.reads_in_int8(mesh, precision):
        shared = _SharedPass(EightBitReader(encoder, survey, bool(leader.pair_columns)))
    else:
        wide, is_split = (
            dataclasses.replace(encoder, spec=survey.spec),
            bool(compute.batch_sharding),
        )
        shared = _SharedPass(Vectorizer(wide, compute, mesh, is_split))
    return [
        dataclasses.replace(b, vectors_of=functools.partial(shared.vectors, b.tokenizer, columns))
        for b, columns in zip(bundles, survey.wanted, strict=True)
    ]


@dataclasses.dataclass
class _SharedPass:
    """Remembers its last answer, which the next member asks for too."""

    read: Callable[[Encoded], np.ndarray]
    _last: tuple[object, np.ndarray] | None = None

    def vectors(self, tokenizer: Tokenizer, columns: slice, texts: Iterable[Text]) -> np.ndarray:
        encoded, last = tokenizer.encode(texts), self._last
        key = encoded.ids.tobytes(), encoded.lengths.tobytes()
        if not last or last[0] != key:
            self._last = last = key, self.read(encoded)
        return last[1][:, columns]
