"""Finds the data that a config names, and reads it."""

import collections
import itertools
import logging
import os
from pathlib import Path, PurePath

from mscl_jax.core.errors import UserError, require, unknown
from mscl_jax.core.files import cache_folder
from mscl_jax.core.locks import cache_lock
from mscl_jax.core.storage import local_copy, locate
from mscl_jax.data.config import DataConfig, comma_separated
from mscl_jax.data.examples import Example, Examples
from mscl_jax.data.label_map import map_labels
from mscl_jax.data.names import cell_text
from mscl_jax.reading.corpora import CORPORA
from mscl_jax.reading.corpora.corpus import Corpus
from mscl_jax.reading.corpora.download import download
from mscl_jax.reading.labelled import Part, labelled_examples, too_large
from mscl_jax.reading.layouts.file_names import ONLY_DOMAIN, refuse_missing_shards, sounds_held_out
from mscl_jax.reading.layouts.folders import folder_parts, is_table, parts_in_one_folder
from mscl_jax.reading.layouts.globs import glob_parts, is_glob
from mscl_jax.reading.layouts.language_documents import indexed_folders, read_documents
from mscl_jax.reading.layouts.saved_datasets import is_saved_dataset, saved_files
from mscl_jax.reading.tables.limits import MAX_BYTES
from mscl_jax.reading.tables.reading import read_table
from mscl_jax.reading.tables.table import Table, TableOptions, flags_for

_logger = logging.getLogger(__name__)
_SAMPLE = Path(__file__).parents[1] / "data" / "model_written_sample.csv"
_SAMPLED_ROWS, _MOST_SUGGESTED = 20_000, 5


def load_examples(config: DataConfig) -> Examples:
    known = ["sample", "langid", *CORPORA, "tfds:NAME"]
    if config.corpus.startswith("tfds:"):
        require(not config.path, "Give a TFDS dataset by name or by data.path, not both.")
        return _from_parts(config.corpus.removeprefix("tfds:"), config)
    if config.corpus and config.corpus not in known:
        raise unknown("data.corpus", config.corpus, known)

    if is_glob(config.path):
        return _from_parts(config.path, config)
    source = _locate(config)
    has_tables = any(map(is_table, source.glob("[!.]*") if source.is_dir() else [source]))
    require(
        has_tables or not (config.corpus and config.pair_column),
        f"The corpus {config.corpus} has no pairs of texts. Unset data.pair_column.",
    )
    require(
        has_tables or not (config.corpus and (config.weight_column or config.has_no_labels)),
        f"The corpus {config.corpus} has no columns. Unset data.weight_column and label_column.",
    )
    if config.corpus in CORPORA and not has_tables:
        examples = _load_corpus(CORPORA[config.corpus], source, config.include_title)
        return map_labels(examples, config.label_map)
    if config.corpus == "langid" and source.is_dir() and not has_tables:
        examples = Examples.of(read_documents(source))
        require(len(examples) > 0, f"{source} has no documents.")
        return map_labels(examples, config.label_map)
    if source.is_dir() and not has_tables and (indexed := indexed_folders(source)):
        raise UserError(
            f"{indexed[0]} has a .meta file beside it, as corpora for language identification do. "
            "Use --config=langid, or set data.corpus=langid."
        )
    require(
        not source.name.endswith((".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip")),
        f"{source} is an archive. Unpack it, or if it is a published corpus, set data.corpus to "
        f"one of: {', '.join(CORPORA)}.",
    )
    return _from_parts(source, config)


def _from_parts(source: Path | str, config: DataConfig) -> Examples:
    require(not config.include_title, f"{source} has no titles: unset data.include_title.")
    parts = _parts(source, config)
    examples = labelled_examples(parts, config.case_sensitive_names, config.label_map)
    require(len(examples) > 0, f"{source} has no rows.")
    _check_held_out_files(parts, examples, config)
    if set(examples.domains) == {ONLY_DOMAIN} and not config.domain_column:
        _suggest_domain_columns(parts[0][0])
    return examples


def _suggest_domain_columns(table: Table) -> None:
    """Unused columns with a few values each. Without domains, a forecast is too hopeful."""
    if table.options.multi_label or table.options.has_no_labels:
        return
    roles = ["label", "domain", "split", *["weight"] * bool(table.options.weight_column)]
    used = {*table.text_columns, *table.pair_columns, *map(table.find, roles)}
    rows = [cells for _, cells in itertools.islice(table.rows(), _SAMPLED_ROWS)]
    likely = [
        repr(name)
        for at, name in enumerate(table.header)
        if at not in used and 1 < len({cell_text(row[at]) for row in rows}) <= len(rows) / 10
    ]
    if likely:
        _logger.warning(
            "No column is named domain, so all rows count as one. If %s says where each text "
            "comes from, stop, and name it in %s.",
            " or ".join(likely[:_MOST_SUGGESTED]),
            flags_for("domain"),
        )


def _check_held_out_files(parts: list[Part], examples: Examples, config: DataConfig) -> None:
    """A file such as `test_hard.csv` may be a split or a domain, and a domain is trained on."""
    held_out = {*comma_separated(config.target), config.validation_domain}
    named = {*held_out, *comma_separated(config.sources)} - {""}
    sources = set(comma_separated(config.sources) or examples.domains) - held_out
    # A tree of documents is one table, and its folders' names are the domains.
    is_tree = parts[0][0].unit == "document"
    names = set(examples.domains) if is_tree else {domain for _, domain, _ in parts}
    doubtful = set(filter(sounds_held_out, names - named))
    if not doubtful or len(names) == 1:
        return
    file_domains = {table.name: domain for table, domain, _ in parts}
    trained = examples[examples.splits == ""].in_domains(sources)
    for domain, place in zip(trained.domains, trained.places, strict=True):
        if (domain if is_tree else file_domains[place.table]) in doubtful:
            raise UserError(
                f"{Path(place.table, domain) if is_tree else place.table} sounds held out, but its "
                "name gives no split of a domain, so it would be trained on. Call it test and the "
                "training data train; or name its domain in data.target, or in data.sources to "
                "train on it."
            )


def _parts(source: Path | str, config: DataConfig) -> list[Part]:
    options = TableOptions.of(config)
    if isinstance(source, str) and config.path:
        return glob_parts(source, options)
    if isinstance(source, Path) and is_saved_dataset(source):
        return parts_in_one_folder(saved_files(source), options)
    if isinstance(source, str) or (source / "dataset_info.json").exists():
        from mscl_jax.reading.layouts.tfds_tables import tfds_parts  # TFDS is slow to import.

        return tfds_parts(source, options)
    if source.is_dir():
        return folder_parts(source, options)
    require(source.is_file(), f"{source} is no plain file, and resuming must read it again.")
    refuse_missing_shards([PurePath(config.path or source)])  # `source` has lost a link's name.
    if source.stat().st_size > MAX_BYTES:
        raise too_large(str(source))
    return [(read_table(source, options), ONLY_DOMAIN, "")]


def is_at_hand(config: DataConfig) -> bool:
    """Whether it can be read without a download."""
    if config.corpus.startswith("tfds:") or "://" in config.path + os.environ.get(
        "MSCL_DATA_DIR", ""
    ):
        return False
    return is_glob(config.path) or _locate(config, may_download=False).exists()


def _locate(config: DataConfig, may_download: bool = True) -> Path:
    if config.path:
        path = locate(config.path)
        require(path.exists(), f"data.path names {path}, which does not exist.")
        return local_copy(path).resolve()
    if config.corpus == "sample":
        return _SAMPLE

    corpus = CORPORA.get(config.corpus)
    if root := os.environ.get("MSCL_DATA_DIR"):
        folder = locate(root)
        require(folder.is_dir(), f"MSCL_DATA_DIR names {root}, which is not a folder.")
        names = [*([corpus.folder, corpus.archive] if corpus else []), f"{config.corpus}.csv"]
        for name in [*(f"{config.corpus}/{name}" for name in names), config.corpus, *names]:
            if (folder / name).exists():
                return local_copy(folder / name).resolve()
    if corpus is None:
        raise UserError(
            "Language identification corpora have no public download. Set data.path to a folder "
            "of DOMAIN/LANGUAGE/DOCUMENT files, or of text,label,domain tables."
        )
    if not may_download:
        return cache_folder("downloads") / corpus.archive
    with cache_lock(corpus.name):
        return download(corpus)


def _load_corpus(corpus: Corpus, source: Path, include_title: bool) -> Examples:
    from mscl_jax.reading.corpora.builder import load_documents  # TFDS is slow to import.

    with cache_lock(corpus.name):
        documents = load_documents(corpus, source)
    sizes = collections.Counter(document.domain for document in documents)
    for domain, published in corpus.domain_sizes.items():
        if sizes[domain] != published:
            _logger.warning(
                "%s has %d texts here and %d as published.", domain, sizes[domain], published
            )
    return Examples.of(
        Example(f"{title}\n{text}" if include_title and title else text, label, domain, split)
        for _, text, label, domain, title, split in documents
    )
