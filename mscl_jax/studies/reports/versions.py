"""Tells apart runs whose settings name the same files, but which read different contents."""

from mscl_jax.config.root import fields_marked
from mscl_jax.core.roles import Trait
from mscl_jax.fitting.adaptation.texts import UNLABELLED
from mscl_jax.studies.sweeps.records import RunRecord


def by_version(records: list[RunRecord]) -> list[list[RunRecord]]:
    """Groups within which no two runs disagree on an input. Missing runs join the first."""
    versions: list[list[RunRecord]] = []
    for record in sorted(records, key=lambda record: not record.results):
        for version in versions:
            if not any(_disagree(record, other) for other in version):
                version.append(record)
                break
        else:
            versions.append([record])
    order = {id(record): place for place, record in enumerate(records)}
    return [sorted(version, key=lambda record: order[id(record)]) for version in versions]


def _disagree(one: RunRecord, other: RunRecord) -> bool:
    def agree(*fields: str) -> bool:
        return all(one.settings[field] == other.settings[field] for field in fields)

    if not (one.data_hashes and other.data_hashes and agree(*fields_marked(Trait.READING))):
        return False
    ours, theirs = (record.data_hashes | record.file_hashes for record in [one, other])
    if any(ours[name] != theirs[name] for name in ours.keys() & theirs.keys() - {UNLABELLED}):
        return True
    uses_every_domain = one.settings["data.protocol"] == "cd" and not one.settings["data.sources"]
    in_one_only = (one.data_hashes.keys() ^ other.data_hashes.keys()) - {UNLABELLED}
    expects_same_domains = agree("data.sources") and (uses_every_domain or agree("data.target"))
    return expects_same_domains and bool(in_one_only)
