"""FDU-MTL (Liu, Qiu and Huang 2017): 14 Amazon products and 2 sets of film reviews."""

from collections.abc import Iterator
from pathlib import Path

from mscl_jax.core.errors import require
from mscl_jax.reading.corpora.corpus import Corpus, Document, matching_files

_LABELS = {"0": "negative", "1": "positive"}
_SHORT_NAMES = {"kitchen_housewares": "kitchen"}


def read_reviews(source: Path) -> Iterator[Document]:
    for match, file in matching_files(source, r"([^/.]+)\.task\.(train|test)"):
        domain, split = _SHORT_NAMES.get(match[1], match[1]), match[2]
        # As published, MR is in Windows-1252, and one dvd review has half a character.
        encoding = "cp1252" if domain == "MR" else "utf-8-sig"
        for number, line in enumerate(file, 1):
            label, tab, text = line.decode(encoding, errors="replace").partition("\t")
            if not (tab or label.strip()):
                continue
            require(
                bool(tab) and label in _LABELS,
                f"{match.string}, line {number}: expected 0 or 1, a tab and a text.",
            )
            name = f"{domain}/{split}/{number:07}"
            yield Document(name, text.strip(), _LABELS[label], domain, split=split)


FDU_MTL = Corpus(
    name="fdu_mtl",
    url="https://github.com/ccsasuke/man",
    is_downloadable=False,
    archive="fdu-mtl.tar.gz",
    folder="fdu-mtl",
    layout="DOMAIN.task.train and DOMAIN.task.test",
    read=read_reviews,
    domain_sizes={"books": 2000, "dvd": 2000, "electronics": 1998, "kitchen": 2000},
)
