"""A cloze on 60 reviews, in five draws, for each Amazon product. 56 runs.

    python -m mscl_jax.sweep --config=cloze_fewshot

Beside the draws, it reads the words' scores with no label: as they are, and centred. Each encoder
reads a review once for all runs. RoBERTa-large is scored on each product's 400 test reviews.
"""

from typing import Any

_ENCODERS: list[dict[str, Any]] = [
    {"encoder.name": "FacebookAI/roberta-base"},
    {"encoder.name": "FacebookAI/roberta-large", "data.test_split_only": True},
]
_STARTS: list[dict[str, Any]] = [
    *({"cloze.start": "fitted", "seed": seed, "data.sample_seed": seed} for seed in range(5)),
    {"cloze.start": ["raw", "centred"]},
]


def get_sweep() -> list[dict[str, Any]]:
    return [
        {
            "config": "few_shot",
            **encoder,
            **start,
            "data.corpus": "amazon",
            "data.target": ["books", "dvd", "electronics", "kitchen"],
            "data.train_size": 60,
            "data.validation_size": 60,  # They set the temperature, which changes no answer.
            "cloze.words": "positive:great|good|excellent,negative:terrible|bad|awful",
        }
        for encoder in _ENCODERS
        for start in _STARTS
    ]
