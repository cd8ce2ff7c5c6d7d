"""Hashes of all that decides a run's result and is not in its config."""

import dataclasses
import hashlib
import json
from typing import Any

from mscl_jax.config.root import Config
from mscl_jax.data.examples import Examples
from mscl_jax.fitting.file_hashes import file_hashes_of

_ROWS, _INTERLEAVING = "rows", "interleaving"


@dataclasses.dataclass(frozen=True)
class Fingerprint:
    """A hash that a stored run lacks is newer than it, and is not compared."""

    data_hashes: dict[str, str]  # Of each domain's rows, in their order.
    order_hashes: dict[str, str] = dataclasses.field(default_factory=dict)
    file_hashes: dict[str, str] = dataclasses.field(default_factory=dict)  # By what the files are.

    @classmethod
    def of(cls, config: Config, used: Examples, train: Examples) -> "Fingerprint":
        orders = {
            _ROWS: used.digest(is_ordered=False),
            _INTERLEAVING: hashlib.sha256(json.dumps(train.domains.tolist()).encode()).hexdigest(),
        }
        by_domain = {name: part.digest() for name, part in used.by_domain().items()}
        return cls(by_domain, orders, file_hashes_of(config))

    @classmethod
    def from_json(cls, record: dict[str, Any]) -> "Fingerprint":
        return cls(*(record.get(field.name, {}) for field in dataclasses.fields(cls)))

    def changes_since(self, stored: "Fingerprint") -> list[str]:
        ours, theirs = self.data_hashes, stored.data_hashes
        domains = [name for name in sorted(ours | theirs) if ours.get(name) != theirs.get(name)]
        changes = [f"the data of domain {name!r} has changed" for name in domains]
        has_same_rows = self.order_hashes[_ROWS] == stored.order_hashes.get(_ROWS)
        if has_same_rows and (domains or self.order_hashes != stored.order_hashes):
            changes = ["the data's rows are the same, but their order has changed"]
        return changes + [
            f"{name} has changed"
            for name, digest in self.file_hashes.items()
            if digest != stored.file_hashes.get(name, digest)
        ]
