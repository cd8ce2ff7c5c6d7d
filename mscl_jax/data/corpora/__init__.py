"""The papers' corpora, read from the archives that their authors publish."""

from mscl_jax.data.corpora.amazon import AMAZON, AMAZON_20
from mscl_jax.data.corpora.fdu_mtl import FDU_MTL
from mscl_jax.data.corpora.pheme import PHEME
from mscl_jax.data.corpora.webis import WEBIS

CORPORA = {corpus.name: corpus for corpus in [AMAZON, AMAZON_20, FDU_MTL, PHEME, WEBIS]}
