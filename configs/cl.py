"""Cross-language sentiment (Tan et al. 2022, Table 3): one product, three languages to a fourth.

    python -m mscl_jax.train --config=configs/cl.py --config.data.target=de/books

Targets: {de,fr,jp}/{books,dvd,music}. A table whose domains are languages works too, with
--config.data.path=FILE --config.data.target=de. The paper has 94.7% on de/books.
XLM-R-large needs an accelerator; this config has not been run at full size.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="scl_memory")
    config.data.corpus = "webis"
    config.data.protocol = "cl"
    config.data.target = "de/books"
    config.encoder.name = "FacebookAI/xlm-roberta-large"
    config.train.batch_size = 2
    config.train.accumulation_steps = 8
    config.intra.weight = 0.1
    config.train.expects_accelerator = True
    # As the paper has them, and our defaults do not.
    config.scl.mask_copies = False  # An anchor's own queued copy is a positive.
    config.data.borrow_test_rows = True  # The sources' test rows, if any, select the model.
    return config
