"""Sentiment with a word-CNN (after Li et al. 2018, Table 3): twelve FDU-MTL domains to four others.

    python -m mscl_jax.train --config=configs/fdu_mtl.py --config.data.path=fdu-mtl.tar.gz

The model and optimizer are those of reviews20.py. docs/data.md says how the corpus differs from
the paper's, and docs/claims.md has a shorter run.
"""

from pathlib import Path

from mscl_jax import Config
from mscl_jax.config.loading import read_config_file


def get_config() -> Config:
    config = read_config_file(str(Path(__file__).with_name("reviews20.py")))
    config.data.corpus = "fdu_mtl"
    config.data.borrow_test_rows = True  # The sources' test files select the model.
    return config
