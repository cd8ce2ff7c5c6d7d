"""Few-shot sentiment (Tan et al. 2022, Table 4): books, kitchen and dvd to electronics.

    python -m mscl_jax.train --config=configs/tan_fewshot.py --config.data.train_size=60

The paper takes 60, 150 and 300 reviews, and has 78.8% at 60, against 64.1% for erm.
RoBERTa-large needs an accelerator; this config has not been run at full size.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="scl_memory")
    config.data.corpus = "amazon"
    config.data.target = "electronics"
    config.data.train_size = 60
    config.encoder.name = "FacebookAI/roberta-large"
    config.train.expects_accelerator = True
    # As the paper has them, and our defaults do not.
    config.scl.mask_copies = False  # An anchor's own queued copy is a positive.
    config.data.borrow_test_rows = True  # The sources' test rows, if any, select the model.
    return config
