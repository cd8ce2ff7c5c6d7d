"""The TFDS builder that parses and caches a corpus, without TensorFlow."""

import contextlib
import hashlib
import io
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import tensorflow_datasets as tfds

from mscl_jax.core.files import cache_folder
from mscl_jax.reading.corpora.corpus import Corpus, Document, read_documents, walk

_logger = logging.getLogger(__name__)


class MsclCorpus(tfds.core.GeneratorBasedBuilder):
    """Builds `corpus` from `source`, its archive or unpacked folder."""

    # Raise this when a reader changes what it yields, so that caches are rebuilt.
    VERSION = tfds.core.Version("1.0.0")

    def __init__(self, corpus: Corpus, source: Path) -> None:
        self._corpus, self._source = corpus, source
        # TFDS reuses a prepared folder whatever the input, so each input gets its own.
        folder = cache_folder("corpora") / corpus.name / _fingerprint(source)
        super().__init__(data_dir=folder, file_format="array_record")

    def _info(self) -> tfds.core.DatasetInfo:
        features = tfds.features.FeaturesDict({f: tfds.features.Text() for f in Document._fields})
        return tfds.core.DatasetInfo(builder=self, features=features, homepage=self._corpus.url)

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        source = self._source
        if self._corpus.sha256 and source.is_file():
            with source.open("rb") as file:
                if hashlib.file_digest(file, "sha256").hexdigest() != self._corpus.sha256:
                    _logger.warning("%s has an unfamiliar checksum.", source)
        return {"documents": self._generate_examples(source)}

    def _generate_examples(self, source: Path) -> Iterator[tuple[str, dict[str, str]]]:
        for document in read_documents(self._corpus, source):
            yield document.id, document._asdict()


def _fingerprint(source: Path) -> str:
    digest = hashlib.sha256()
    for path in walk(source) if source.is_dir() else [source]:
        status = path.stat()
        digest.update(repr((path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode())
    return digest.hexdigest()[:16]


def load_documents(corpus: Corpus, source: Path) -> list[Document]:
    builder = MsclCorpus(corpus, source)
    tfds.disable_progress_bar()
    with contextlib.redirect_stdout(io.StringIO()):  # TFDS prints about its own bookkeeping.
        builder.download_and_prepare(
            download_config=tfds.download.DownloadConfig(try_download_gcs=False)
        )
    records = builder.as_data_source(split="documents")
    return sorted(Document(**{k: v.decode() for k, v in record.items()}) for record in records)
