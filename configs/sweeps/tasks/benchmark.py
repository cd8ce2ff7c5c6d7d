"""Twelve corpora with fixed targets, for any method. 36 runs.

    python -m mscl_jax.sweep --config=benchmark --auto=10m

It reads the corpora from MSCL_DATA_DIR; docs/studies.md says where each is published. Enter others
with --grid method=A,B, or with a sweep file that gives each of these grids your own objective.
"""

import os
from pathlib import Path
from typing import Any

_ENGLISH = "sentence-transformers/all-MiniLM-L6-v2"
_MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# Every third domain in sorted order, from the second.
_SUITE_TARGETS = {
    "stance": "atheism,hillary",
    "issues": "opencv,vscode",
    "technical_debt": "ArgoUML,EMF,Hibernate,JFreeChart,Maven,SpringFramework,Zookeeper",
    "unfair_clauses": "Booking,Endomondo,Flo,GooglePayments,Instagram,Linkedin,MyHeritage,PayPal,"
    "Revolut,Skype,Spotify,Tinder,Twitch,Visa,WhatsApp,Yelp,Zynga",
    "intents": "da,de-muc,gsw,ja,nap,tr",
    "emotions": "GameOfThrones,NotreDame,WorldBookDay",
    "sarcasm": "reddit",
}


def corpora() -> dict[str, dict[str, Any]]:
    """Each one's data settings, and a small encoder that reads its languages."""
    folder = Path(os.environ.get("MSCL_DATA_DIR", "."))
    found: dict[str, dict[str, Any]] = {
        "amazon": {"data.corpus": "amazon", "data.target": "dvd,kitchen"},
        "pheme": {"data.corpus": "pheme", "data.target": "ferguson,ottawashooting"},
        "fdu_mtl": {"data.corpus": "fdu_mtl", "data.target": "apparel,books"},
        "tweets": {"data.path": str(folder / "tweets/tweets.csv"), "data.target": "de,es"},
        "languages": {"data.corpus": "langid", "data.target": "udhr,tweets"},
    }
    for name, targets in _SUITE_TARGETS.items():
        found[name] = {"data.path": str(folder / f"suite/{name}.csv.gz"), "data.target": targets}
    found["stance"]["data.pair_column"] = "pair"
    found["intents"]["data.test_split_only"] = True  # Its languages translate the same sentences.
    for name in ["tweets", "languages", "intents"]:
        found[name]["encoder.name"] = _MULTILINGUAL
    return {name: {"encoder.name": _ENGLISH} | settings for name, settings in found.items()}


def get_sweep() -> list[dict[str, Any]]:
    common = {
        "config": "best",
        "method": ["erm", "scl_memory", "group_dro"],
        "data.validation_size": 500,
        "data.test_size": 3000,
        "encoder.max_length": 128,
        "train.epochs": 1,
        "train.learning_rate": 1e-4,
        "train.selection_metric": "macro_f1",
        "train.gradient_ratios": False,
        "train.log_every": 100,
    }
    whole = {"stance", "issues", "intents"}  # Their sources have fewer than 3,000 rows.
    return [
        common | settings | {"data.train_size": 0 if name in whole else 3000}
        for name, settings in corpora().items()
    ]
