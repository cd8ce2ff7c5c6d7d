"""The words that a race gives a cloze or an entailment head, from the labels' names."""

import re

import numpy as np

from mscl_jax.config.root import Config
from mscl_jax.encoders.wording import EntailmentConfig
from mscl_jax.racing.candidates import Settings

_GRADES = ["terrible|awful", "bad|poor", "okay|average", "good|fine", "great|excellent"]
_OPINIONS = {
    "terrible|bad|awful": ["negative", "neg", "bad", "unhappy", "dissatisfied"],
    "okay|average": ["neutral", "neu", "mixed"],
    "great|good|excellent": ["positive", "pos", "good", "happy", "satisfied"],
}
_MOST_UNDESCRIBED = 8  # Labels. Each costs a pass, and with 14 one plain pass scored better.


def _opinion_words(labels: tuple[str, ...]) -> dict[str, str]:
    """Words for each label, if all are opinions or grades."""
    opinions = {name: words for words, names in _OPINIONS.items() for name in names}
    if all(label.lower() in opinions for label in labels):
        return {label: opinions[label.lower()] for label in labels}
    if all(re.fullmatch(r"-?\d", label) for label in labels) and len(labels) <= len(_GRADES):
        places = np.linspace(0, len(_GRADES) - 1, len(labels)).round().astype(int)
        return {n: _GRADES[at] for n, at in zip(sorted(labels, key=int), places, strict=True)}
    return {}


def _are_words(labels: tuple[str, ...]) -> bool:
    return all(re.search(r"[^\W\d_]{3}", label) for label in labels)


def is_for_a_cloze(config: Config, labels: tuple[str, ...]) -> bool:
    """A cloze does well on opinions, and on other labels worse than a middle layer."""
    is_opinion = bool(_opinion_words(labels)) and not config.data.pair_column
    return is_opinion or config.cloze != Config().cloze


def cloze_settings(config: Config, labels: tuple[str, ...]) -> Settings | None:
    """A template and words that suit the labels, if they are words or grades."""
    if config.cloze != Config().cloze:
        return {"model.head": "cloze"}
    words = {} if config.data.pair_column else _opinion_words(labels)
    if not (words or _are_words(labels)):
        return None
    template = config.cloze.template if words else "{text} This is about {mask}."
    return {
        "model.head": "cloze",
        "cloze.template": "{text}? {mask}, {pair}" if config.data.pair_column else template,
        "cloze.words": ",".join(f"{label}:{choices}" for label, choices in words.items()),
    }


def entailment_settings(config: Config, labels: tuple[str, ...]) -> Settings | None:
    """With a sentence for every label, so that all the folds read the same."""
    is_pair, wording = bool(config.data.pair_column), config.entailment
    if not wording.descriptions:
        if not _are_words(labels) or len(labels) > _MOST_UNDESCRIBED:
            return None
        if _opinion_words(labels) and not is_pair:
            wording = EntailmentConfig.of((n, f"The author's opinion is {n}.") for n in labels)
    pairs = zip(labels, wording.words_for(labels, is_pair), strict=True)
    every = EntailmentConfig.of((label, sentence) for label, ours in pairs for sentence in ours)
    return {"model.head": "entailment", "entailment.descriptions": every.descriptions}
