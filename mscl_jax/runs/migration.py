"""Stored configs, of any release, in today's terms. No other file knows how they have changed.

A new field needs a line in `absent_settings.json`, with the value that gives the behaviour from
before it. A changed default needs a new `VERSION`, and a line in `_FORMER_DEFAULTS`.
"""

import dataclasses
import hashlib
import itertools
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from mscl_jax.config.loading import configure
from mscl_jax.config.root import Config, fields_marked, flatten
from mscl_jax.config.rules import Rules
from mscl_jax.core.roles import Trait
from mscl_jax.objectives.code_hash import code_hash

Settings = dict[str, Any]  # By dotted names, as JSON holds them.

VERSION = 2
_ABSENT = flatten(json.loads(Path(__file__).with_name("absent_settings.json").read_bytes()))
# For each field: the last version in which it had another default, and that default.
_FORMER_DEFAULTS = {
    "data.borrow_test_rows": (1, True),
    "scl.mask_copies": (1, False),
    "train.selection_metric": (1, "accuracy"),
}


def stored_form(config: Config) -> dict[str, Any]:
    return {"version": VERSION, **config.to_json()}


def identity(settings: Settings) -> Settings:
    """Without the fields that may change on resuming. Moved data is known by its hashes."""
    free = fields_marked(Trait.FREE)
    return {name: value for name, value in settings.items() if name not in free}


def plain_settings(config: Config) -> Settings:
    return json.loads(json.dumps(flatten(config.to_json())))


@dataclasses.dataclass(frozen=True)
class StoredConfig:
    settings: Settings  # Every field that there is today.
    version: int
    rules: Rules

    @classmethod
    def of(cls, stored: dict[str, Any]) -> Self:
        """From what `stored_form` gave, in this release or an earlier one."""
        found, rules = flatten(stored), Rules()
        if (version := found.get("version", 1)) == 1:
            rules = Rules(
                split_version=2 if found.get("data.validate_rare_labels") else 1,
                narrows_head=found.get("train.narrow_head", False),
                rounds_frozen_encoder=False,
                calms_frozen_layers=False,
                hastens_rare_labels=False,
            )
        return cls({name: found.get(name, old) for name, old in _ABSENT.items()}, version, rules)

    def kept_defaults(self, config: Config) -> Settings:
        """The former defaults that this has, where `config` has today's."""
        return {
            name: former
            for name, former in former_defaults(config, self.version).items()
            if self.settings[name] == former
        }

    def kept_with_effect(self, config: Config) -> Settings:
        """Without a former default that today's `auto` comes to anyway."""
        resolved = {"train.selection_metric": config.selection_metric}
        kept = self.kept_defaults(config)
        return {name: former for name, former in kept.items() if resolved.get(name) != former}

    def differences(self, config: Config) -> list[str]:
        """Why `config` does not ask for this run. A default that has changed is no reason."""
        before = identity(self.settings)
        now = identity(plain_settings(config) | self.kept_defaults(config))
        objectives = zip(before["objectives"], now["objectives"], config.objectives, strict=False)
        # The first release stored no hash of an objective's code.
        edits = [
            f"the code of objective {ours['name']} was {theirs['code']} and is now {ours['code']}"
            for theirs, ours, objective in objectives
            if theirs.get("code")
            not in {None, ours["code"], code_hash(objective, by_bytecode=True)}
        ]
        before, now = _without_code(before), _without_code(now)
        changed = [name for name in before if before[name] != now[name]]
        return [f"{n} was {before[n]!r} and is now {now[n]!r}" for n in changed] or edits


def former_defaults(config: Config, version: int) -> Settings:
    """What `config` would have had in that version, in the fields that it leaves at today's."""
    ours, usual = flatten(config.to_json()), flatten(Config().to_json())
    return {
        name: former
        for name, (last_version, former) in _FORMER_DEFAULTS.items()
        if version <= last_version
        and ours[name] == usual[name]
        and name.rpartition(".")[2] not in config.given
    }


def lasting_key(settings: Settings) -> str:
    """Equal for any two configs that may be one run, whichever releases stored them."""
    lasting = {k: v for k, v in identity(settings).items() if k not in _FORMER_DEFAULTS}
    whole = {k: float(v) if type(v) is int else v for k, v in _without_code(lasting).items()}
    return json.dumps([whole, settings["data.path"]], sort_keys=True)


def _without_code(settings: Settings) -> Settings:
    objectives = [{k: v for k, v in o.items() if k != "code"} for o in settings["objectives"]]
    return settings | {"objectives": objectives}


def candidate_as_begun(config: Config, stored: dict[str, Any] | str) -> Config | None:
    """With the settings that a race began with, or None if that race had another candidate."""
    if isinstance(stored, str):  # Version 1 kept only a hash.
        return next((old for old in _as_in_version_1(config) if _old_hash(old) == stored), None)
    begun = StoredConfig.of(stored)
    return None if begun.differences(config) else configure(config, begun.kept_defaults(config))


def _as_in_version_1(config: Config) -> Iterator[Config]:
    """A value that is today's default may have been the default then, or have been asked for."""
    former = former_defaults(config, 1).items()
    for count in range(len(former) + 1):
        yield from (configure(config, dict(kept)) for kept in itertools.combinations(former, count))


def _old_hash(config: Config) -> str:
    settings = identity(plain_settings(config))
    for stored, objective in zip(settings["objectives"], config.objectives, strict=True):
        stored["code"] = code_hash(objective, by_bytecode=True)
    changes = {k: v for k, v in settings.items() if v != _ABSENT[k]}
    return hashlib.sha256(json.dumps([changes, ""], sort_keys=True).encode()).hexdigest()[:12]
