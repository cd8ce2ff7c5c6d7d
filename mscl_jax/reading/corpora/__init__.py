"""The papers' corpora, read from the archives that their authors publish."""

from mscl_jax.reading.corpora.amazon import AMAZON, AMAZON_20
from mscl_jax.reading.corpora.fdu_mtl import FDU_MTL
from mscl_jax.reading.corpora.pheme import PHEME
from mscl_jax.reading.corpora.webis import WEBIS

CORPORA = {corpus.name: corpus for corpus in [AMAZON, AMAZON_20, FDU_MTL, PHEME, WEBIS]}
