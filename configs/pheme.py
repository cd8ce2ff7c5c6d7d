"""Rumour detection (Tan et al. 2022, Table 1): four PHEME events to the fifth.

    python -m mscl_jax.train --config=configs/pheme.py --config.data.target=ottawashooting

Targets: charliehebdo, ferguson, germanwings-crash, ottawashooting, sydneysiege. The paper has a
rumour-class F1 of 66.5 on ottawashooting. The 2,460 steps need one to two hours on two CPU cores.
"""

from mscl_jax import Config


def get_config() -> Config:
    # The model and optimizer are those of cd.py, which are the defaults.
    config = Config(method="scl_memory")
    config.data.corpus = "pheme"
    config.data.target = "ottawashooting"
    config.data.positive_label = "rumour"
    # As the paper has them, and our defaults do not.
    config.scl.mask_copies = False  # An anchor's own queued copy is a positive.
    config.data.borrow_test_rows = True  # The sources' test rows, if any, select the model.
    return config
