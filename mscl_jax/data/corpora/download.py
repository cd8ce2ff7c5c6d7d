"""Downloads a corpus's archive on first use.

TFDS's own downloader retries for minutes before it admits that a host is out of reach.
"""

import http.client
import logging
import shutil
import tarfile
import urllib.request
from pathlib import Path

from mscl_jax.data.corpora.corpus import Corpus
from mscl_jax.errors import UserError, require
from mscl_jax.runtime.files import cache_folder, replacing

_TIMEOUT_SECONDS = 30


def download(corpus: Corpus) -> Path:
    path = cache_folder("downloads") / corpus.archive
    if path.exists():
        return path
    remedy = (
        f"Get {corpus.archive} from {corpus.url} and put it in {path.parent}, or pass it as "
        "--config.data.path=FILE."
    )
    require(corpus.is_downloadable, f"The {corpus.name} corpus has no direct download. {remedy}")
    logging.getLogger(__name__).info("Downloading %s", corpus.url)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        with (
            urllib.request.urlopen(corpus.url, timeout=_TIMEOUT_SECONDS) as response,
            replacing(path) as scratch,
        ):
            with scratch.open("wb") as file:
                shutil.copyfileobj(response, file)
            if response.length or not tarfile.is_tarfile(scratch):
                raise OSError("what arrived is not a whole archive")
    except (OSError, http.client.HTTPException) as error:
        # A refusal may be any status, or a sign-in page, so every failure gets this advice.
        access = f"Its host may want a request for access: ask at {corpus.access_page}. "
        raise UserError(
            f"Could not download the {corpus.name} corpus ({error}). "
            f"{access if corpus.access_page else ''}{remedy}"
        ) from error
    return path
