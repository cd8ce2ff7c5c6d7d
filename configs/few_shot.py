"""A few labels, or none: a frozen RoBERTa says which word would fill a gap after the text.

    python -m mscl_jax.train --config=configs/few_shot.py --config.data.path=FILE \\
        --config.cloze.words="positive:great|good|excellent,negative:terrible|bad|awful"

A label without words is its own word. For topics, change the template too, as in
"{text} This is about {mask}.". For a table with no labels, add --config.data.label_column=none.
docs/results.md has its scores on Amazon reviews. Two CPU cores read about five reviews a second.
"""

from mscl_jax import Config


def get_config() -> Config:
    config = Config(method="erm")
    config.encoder.name = "FacebookAI/roberta-base"
    config.encoder.max_length = 256
    config.encoder.tail_length = 164  # Two thirds: a review's verdict often comes last.
    config.model.head = "cloze"
    config.model.projection_size = 0
    config.train.tuning = "frozen"
    config.train.epochs = 0
    config.train.batch_size = 32
    config.train.learning_rate = 1e-3
    return config
