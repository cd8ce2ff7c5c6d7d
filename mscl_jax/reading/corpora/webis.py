"""Webis-CLS-10 (Prettenhofer and Stein 2010). Its domains are named `language/product`."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from xml.etree import ElementTree

from mscl_jax.core.errors import UserError
from mscl_jax.reading.corpora.corpus import Corpus, Document, matching_files

_LANGUAGES, _PRODUCTS = ["en", "de", "fr", "jp"], ["books", "dvd", "music"]
_FILE = rf"((?:{'|'.join(_LANGUAGES)})/(?:{'|'.join(_PRODUCTS)}))/(train|test)\.review"


def _documents(file: IO[bytes], domain: str, split: str) -> Iterator[Document]:
    for index, item in enumerate(ElementTree.parse(file).iter("item")):
        fields = {
            tag: item.findtext(tag, "").strip() for tag in ["rating", "text", "title", "summary"]
        }
        name, rating, text = (
            f"{domain}/{split}/{index:07}",
            float(fields["rating"] or 3),
            fields["text"],
        )
        if rating == 3:
            logging.getLogger(__name__).warning("Review %s is unrated or neutral: left out.", name)
            continue
        if domain == "fr/dvd":  # Other loaders report that it keeps review text in the title.
            text = f"{text} {fields['title']}".strip()
        label = "positive" if rating > 3 else "negative"
        yield Document(name, text, label, domain, fields["summary"], split)


def read_reviews(source: Path) -> Iterator[Document]:
    for match, file in matching_files(source, _FILE):
        try:
            yield from _documents(file, domain=match[1], split=match[2])
        except (ElementTree.ParseError, ValueError) as error:
            raise UserError(f"{match.string} is damaged: {error}. Fetch it again.") from error


WEBIS = Corpus(
    name="webis",
    url="https://zenodo.org/record/3251672/files/cls-acl10-unprocessed.tar.gz",
    access_page="https://zenodo.org/records/3251672",
    archive="cls-acl10-unprocessed.tar.gz",
    folder="cls-acl10-unprocessed",
    layout="LANGUAGE/PRODUCT/{train,test}.review",
    read=read_reviews,
    domain_sizes={
        f"{language}/{product}": 4000 for language in _LANGUAGES for product in _PRODUCTS
    },
)
