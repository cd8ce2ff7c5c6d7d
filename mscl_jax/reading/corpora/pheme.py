"""The source tweets of the PHEME rumour dataset, Zubiaga et al. 2016."""

import json
from collections.abc import Iterator
from pathlib import Path

from mscl_jax.core.errors import UserError
from mscl_jax.reading.corpora.corpus import Corpus, Document, matching_files

# The optional parts are how the nine-event release names its folders.
_SOURCE_TWEET = (
    r"([^/]+?)(?:-all-rnr-threads)?/(rumour|non-rumour)s/[^/]+/source-tweets?/([^/.]+)\.json"
)


def read_tweets(source: Path) -> Iterator[Document]:
    for match, file in matching_files(source, _SOURCE_TWEET):
        event, label, tweet_id = match.groups()
        try:
            text = json.load(file)["text"].encode(errors="replace").decode()  # Halved emoji.
        except (ValueError, KeyError, AttributeError) as error:
            raise UserError(f"{match.string} is not a tweet with a text ({error!r}).") from error
        yield Document(f"{event}/{label}/{tweet_id}", text, label, event)


PHEME = Corpus(
    name="pheme",
    url="https://ndownloader.figshare.com/files/6453753",
    archive="phemernrdataset.tar.bz2",
    folder="pheme-rnr-dataset",
    layout="EVENT/{rumours,non-rumours}/ID/source-tweet/ID.json",
    read=read_tweets,
    domain_sizes={
        "charliehebdo": 2079,
        "ferguson": 1143,
        "germanwings-crash": 469,
        "ottawashooting": 890,
        "sydneysiege": 1221,
    },
)
