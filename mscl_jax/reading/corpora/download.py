"""Downloads a corpus's archive on first use.

TFDS's own downloader retries for minutes before it admits that a host is out of reach.
"""

import tarfile
from pathlib import Path
from typing import Any

from mscl_jax.core.errors import UserError, require
from mscl_jax.core.files import cache_folder
from mscl_jax.reading.corpora.corpus import Corpus

_TIMEOUT_SECONDS = 30


def download(corpus: Corpus) -> Path:
    import pooch

    path = cache_folder("downloads") / corpus.archive
    if path.exists():
        return path
    remedy = (
        f"Get {corpus.archive} from {corpus.url} and put it in {path.parent}, or pass it as "
        "--config.data.path=FILE."
    )
    require(corpus.is_downloadable, f"The {corpus.name} corpus has no direct download. {remedy}")

    def fetch(url: str, scratch: str, cache: Any) -> None:
        pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS)(url, scratch, cache)
        if not tarfile.is_tarfile(scratch):
            raise OSError("what arrived is not a whole archive")

    try:
        return Path(pooch.retrieve(corpus.url, None, path.name, path.parent, downloader=fetch))
    except OSError as error:
        # A refusal may be any status, or a sign-in page, so every failure gets this advice.
        access = f"Its host may want a request for access: ask at {corpus.access_page}. "
        raise UserError(
            f"Could not download the {corpus.name} corpus ({error}). "
            f"{access if corpus.access_page else ''}{remedy}"
        ) from error
