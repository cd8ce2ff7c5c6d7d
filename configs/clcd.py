"""Across language and product at once (Tan et al. 2022, Table 3), on half of the source reviews.

    python -m mscl_jax.train --config=configs/clcd.py --config.data.target=de/books

Targets: {de,fr,jp}/{books,dvd,music}. The paper has 94.5% on de/books.
XLM-R-large needs an accelerator; this config has not been run at full size.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="scl_memory")
    config.data.corpus = "webis"
    config.data.protocol = "clcd"
    config.data.target = "de/books"
    config.data.train_fraction = 0.5
    config.encoder.name = "FacebookAI/xlm-roberta-large"
    config.train.batch_size = 2
    config.train.accumulation_steps = 8
    config.intra.weight = 0.1
    config.train.expects_accelerator = True
    # As the paper has them, and our defaults do not.
    config.scl.mask_copies = False  # An anchor's own queued copy is a positive.
    config.data.borrow_test_rows = True  # The sources' test rows, if any, select the model.
    return config
