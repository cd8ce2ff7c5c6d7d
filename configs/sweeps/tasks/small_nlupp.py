"""Several labels a text: NLU++ from banking to hotels, on the 26 intents that both have. 2 runs.

    python -m mscl_jax.sweep --config=small_nlupp

It reads nlupp/nlupp.jsonl in the working directory, with the fields text, label and domain. The
settings were fixed before any run. One takes about six minutes on a slow CPU core.
"""

from typing import Any

_IN_ONE_DOMAIN = """
accesibility account appointment arrival balance booking business card check_in check_out cheque
contactless credit current debit direct_debit fees_interests gym housekeeping international loan
mortgage overdraft parking pets pin restaurant room_ammenities room_service savings spa
standing_order swimming_pool transfer_payment_deposit wifi withdrawal
"""


def get_sweep() -> dict[str, Any]:
    return {
        "config": "custom",
        "method": ["erm", "scl_memory"],
        "data.path": "nlupp/nlupp.jsonl",
        "data.multi_label": True,
        "data.label_map": ",".join(f"{intent}:" for intent in _IN_ONE_DOMAIN.split()),
        "data.target": "hotels",
        "encoder.name": "sentence-transformers/all-MiniLM-L6-v2",
        "encoder.pooling": "mean",
        "model.head": "paper",
        "train.epochs": 6,
        "train.learning_rate": 2e-4,
        "train.selection_metric": "micro_f1",
        "train.log_every": 100,
    }
