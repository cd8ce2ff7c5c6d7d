"""Which folder a run has: that of a stored run with its settings, or one named by their hash."""

import collections
import contextlib
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config
from mscl_jax.core.errors import UserError
from mscl_jax.core.storage import Location
from mscl_jax.runs import run_folder
from mscl_jax.runs.migration import (
    Settings,
    StoredConfig,
    former_defaults,
    identity,
    lasting_key,
    plain_settings,
)

HASH_PATTERN = "[0-9a-f]" * 12


def config_hash(config: Config) -> str:
    """Of every setting, so that a run with other defaults is another run."""
    content = json.dumps([identity(plain_settings(config)), config.data.path], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()[:12]


def stored_configs(folders: Iterable[Location]) -> dict[str, StoredConfig]:
    """By the hash that ends each folder's name. A folder that cannot be read is no match."""
    found = {}
    for folder in folders:
        with contextlib.suppress(UserError, OSError):
            found[folder.name.rpartition("-")[2]] = run_folder.read_config(folder)
    return found


class RunNames:
    """A new field or default changes every hash, so stored runs are found by their settings."""

    def __init__(self, stored: Mapping[str, StoredConfig]) -> None:
        self._stored = stored
        self._by_key: dict[str, list[str]] = collections.defaultdict(list)
        for name, config in stored.items():
            self._by_key[lasting_key(config.settings)].append(name)

    def assign(self, configs: Sequence[Config]) -> list[tuple[str, Config]]:
        """For each of these distinct runs: its name, and its config with any defaults it keeps."""
        matches = [
            (len(kept := self._stored[name].kept_defaults(config)), at, name, kept)
            for at, config in enumerate(configs)
            for name in self._by_key.get(lasting_key(plain_settings(config)), [])
            if not self._stored[name].differences(config)
        ]
        named, taken, common = dict[int, tuple[str, Config]](), set[str](), Settings()
        # The closest first: a sweep may have both values of a field whose default has changed.
        for _, at, name, kept in sorted(matches, key=lambda match: match[:3]):
            if at not in named and name not in taken:
                named[at] = name, configure(configs[at], kept)
                taken.add(name)
                common |= kept
        # A seed that is added to an old sweep must be comparable with the others.
        for at in set(range(len(configs))) - named.keys():
            shared = former_defaults(configs[at], 1).items() & common.items()
            named[at] = config_hash(config := configure(configs[at], dict(shared))), config
        return [named[at] for at in range(len(configs))]

    def name_of(self, config: Config) -> str:
        return self.assign([config])[0][0]
