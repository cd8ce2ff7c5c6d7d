"""The Multi-Domain Sentiment Dataset of Blitzer, Dredze and Pereira 2007."""

import collections
import html
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from mscl_jax.core.errors import UserError
from mscl_jax.reading.corpora.corpus import Corpus, Document, matching_files

_SITE = "https://www.cs.jhu.edu/~mdredze/datasets/sentiment/"
_SHORT_NAMES = {"kitchen_&_housewares": "kitchen"}
_LARGEST_DOMAINS, _REVIEWS_PER_FILE = 20, 1000


def _field(review: bytes, tag: bytes) -> str | None:
    match = re.search(b"<%b>(.*?)</%b>" % (tag, tag), review, re.DOTALL)
    if not match:
        return None
    try:
        text = match[1].decode("utf-8")
    except UnicodeDecodeError:
        text = match[1].decode("cp1252", errors="replace")
    # Whole entities only: html.unescape alone would also rewrite "pens&notes".
    text = re.sub(r"&#?\w+;", lambda entity: html.unescape(entity[0]), text)
    return re.sub(r"[\x00-\x08\x0b-\x1f]", " ", text).strip()


def _reviews(file: IO[bytes], name: str) -> Iterator[tuple[str, str]]:
    """Titles and texts. The files look like XML, but no XML parser accepts them."""
    lines: list[bytes] = []
    for number, line in enumerate(file, 1):
        lines.append(line)
        if line.rstrip().endswith(b"</review>"):
            review, lines = b"".join(lines), []
            if review.count(b"<review>") > 1:
                raise UserError(f"{name}, line {number}: the review before this has no </review>.")
            text = _field(review, b"review_text")
            if text is None:
                raise UserError(f"{name}, line {number}: this review has no <review_text>.")
            yield _field(review, b"title") or "", text
    if b"<review>" in b"".join(lines):
        raise UserError(f"{name} ends in the middle of a review. Fetch the corpus again.")


def read_reviews(source: Path) -> Iterator[Document]:
    for match, file in matching_files(source, r"([^/]+)/(positive|negative)\.review"):
        domain, label = _SHORT_NAMES.get(match[1], match[1]), match[2]
        for index, (title, text) in enumerate(_reviews(file, match.string)):
            yield Document(f"{domain}/{label}/{index:07}", text, label, domain, title)


def read_largest_domains(source: Path) -> Iterator[Document]:
    """Li et al.'s choice: the 20 domains with the most labelled reviews, 1,000 a label at most."""
    counts: collections.Counter[tuple[str, str]] = collections.Counter()
    sizes: collections.Counter[str] = collections.Counter()
    kept = []
    for review in read_reviews(source):
        sizes[review.domain] += 1
        counts[review.domain, review.label] += 1
        if counts[review.domain, review.label] <= _REVIEWS_PER_FILE:
            kept.append(review)
    largest = sorted(sizes, key=lambda domain: (-sizes[domain], domain))[:_LARGEST_DOMAINS]
    return (review for review in kept if review.domain in largest)


AMAZON = Corpus(
    name="amazon",
    url=_SITE + "domain_sentiment_data.tar.gz",
    archive="domain_sentiment_data.tar.gz",
    folder="sorted_data_acl",
    layout="DOMAIN/positive.review and DOMAIN/negative.review",
    read=read_reviews,
    sha256="e65d4dae3f223316a5db426b2c3f7f3667e9b165f03c024cb4875e11af4cd941",
    domain_sizes=dict.fromkeys(["books", "dvd", "electronics", "kitchen"], 2000),
)


AMAZON_20 = Corpus(
    name="amazon20",
    url=_SITE + "unprocessed.tar.gz",
    archive="unprocessed.tar.gz",
    folder="sorted_data",
    layout=AMAZON.layout,
    read=read_largest_domains,
    domain_sizes=AMAZON.domain_sizes,
)
