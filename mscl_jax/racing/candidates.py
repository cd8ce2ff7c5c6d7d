"""What may enter a race: the built-in candidates, by language and device, or a user's own."""

import dataclasses
import enum
import functools
import itertools
import re
from typing import Any

import numpy as np

from mscl_jax.config.loading import configure
from mscl_jax.config.methods import Fitting, resolve_method, sees_target_text
from mscl_jax.config.root import Config
from mscl_jax.core.errors import require
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names
from mscl_jax.encoders import entailment
from mscl_jax.encoders.wording import EntailmentConfig
from mscl_jax.racing.request import RaceRequest
from mscl_jax.studies.sweeps import grid
from mscl_jax.studies.sweeps.baselines import BASELINE, ngram_settings, tf_idf_settings
from mscl_jax.studies.sweeps.records import describe, settings_of, varying

Settings = dict[str, Any]
# A small sentence encoder, a masked-word model, a larger one, and a larger sentence encoder.
_ENGLISH = (
    "sentence-transformers/all-MiniLM-L6-v2",
    "FacebookAI/roberta-base",
    "FacebookAI/roberta-large",
    "sentence-transformers/all-mpnet-base-v2",
)
_MULTILINGUAL = (
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "FacebookAI/xlm-roberta-base",
    "FacebookAI/xlm-roberta-large",
    "",
)
# Common in English and rare elsewhere. English prose has over 15% of them, and tweets about 10%.
_ENGLISH_WORDS = re.compile(
    r"\b(the|and|of|to|it|that|this|with|you|not|are|have|for|my|is|at|from|what|how)\b"
)
_LEAST_ENGLISH_SHARE, _SAMPLED_TEXTS = 0.05, 2000
_GRADES = ["terrible|awful", "bad|poor", "okay|average", "good|fine", "great|excellent"]
_OPINIONS = {
    "terrible|bad|awful": ["negative", "neg", "bad", "unhappy", "dissatisfied"],
    "okay|average": ["neutral", "neu", "mixed"],
    "great|good|excellent": ["positive", "pos", "good", "happy", "satisfied"],
}
_LENGTHS = (256, 128, 64)
_UNEVEN = 1.25  # The commonest label's rows, over the rarest one's.


class Tier(enum.IntEnum):
    """In the order of their costs."""

    COUNTED = enum.auto()
    FROZEN = enum.auto()
    TUNED = enum.auto()


@dataclasses.dataclass(frozen=True)
class Candidate:
    name: str
    config: Config
    variants: tuple[Settings, ...] = ({},)  # Cheap to try, and the best one stands for it.
    lengths: tuple[Settings, ...] = ({},)  # The first that predicts fast enough is taken.
    follows: str = ""  # It enters only if that candidate is still in the race.
    is_built_in: bool = False  # If so, the race sets its epochs and its precision.

    @functools.cached_property
    def tier(self) -> Tier:
        tiers = {Fitting.LINEAR: Tier.COUNTED, Fitting.STEPS: Tier.TUNED}
        return tiers.get(resolve_method(self.config).fitter, Tier.FROZEN)


def is_english(rows: Examples) -> bool:
    sample, english = rows[np.arange(min(len(rows), _SAMPLED_TEXTS))], 0
    for part in sample.by_domain().values():
        text = " ".join(str(text)[:1000] for text in part.texts).lower()
        words = max(len(text.split()), len(text) // 10, 1)  # Not every script has spaces.
        english += len(part) * (len(_ENGLISH_WORDS.findall(text)) / words >= _LEAST_ENGLISH_SHARE)
    return english >= 0.9 * len(sample)


def cloze_settings(config: Config, labels: tuple[str, ...]) -> Settings | None:
    """A template and words that suit the labels, if they are words or grades."""
    opinions = {name: words for words, names in _OPINIONS.items() for name in names}
    words: dict[str, str] = {}
    if config.cloze != Config().cloze:
        return {}
    if config.data.pair_column:
        template = "{text}? {mask}, {pair}"
    elif all(label.lower() in opinions for label in labels):
        template, words = config.cloze.template, {n: opinions[n.lower()] for n in labels}
    elif all(re.fullmatch(r"-?\d", label) for label in labels) and len(labels) <= len(_GRADES):
        places = np.linspace(0, len(_GRADES) - 1, len(labels)).round().astype(int)
        template = config.cloze.template
        words = {n: _GRADES[at] for n, at in zip(sorted(labels, key=int), places, strict=True)}
    else:
        template = "{text} This is about {mask}."
    if not words and not all(re.search(r"[^\W\d_]{3}", label) for label in labels):
        return None
    return {
        "cloze.template": template,
        "cloze.words": ",".join(f"{n}:{w}" for n, w in words.items()),
    }


def entailment_settings(config: Config, labels: tuple[str, ...]) -> Settings | None:
    """With a sentence for every label, so that all the folds read the same."""
    if not config.entailment.descriptions:
        return None
    words = config.entailment.words_for(labels, bool(config.data.pair_column))
    pairs = zip(labels, words, strict=True)
    every = EntailmentConfig.of((label, sentence) for label, ours in pairs for sentence in ours)
    return {"model.head": "entailment", "entailment.descriptions": every.descriptions}


def baseline(request: RaceRequest, rows: Examples) -> Candidate:
    return Candidate(BASELINE, configure(request.config, tf_idf_settings(rows)), is_built_in=True)


def built_in(request: RaceRequest, rows: Examples, is_accelerator: bool) -> list[Candidate]:
    config, counts = request.config, count_names(rows.labels)
    small, base, large, sentences = _ENGLISH if is_english(rows) else _MULTILINGUAL
    is_uneven = (
        max(counts.values()) > _UNEVEN * min(counts.values()) and not config.data.multi_label
    )
    balances = [{"train.balance": name} for name in ["both", "none"][not is_uneven :]]
    lengths = tuple(
        {
            "encoder.max_length": length,
            "encoder.tail_length": 0 if config.data.pair_column else length // 2,
        }
        for length in (512,) * is_accelerator + _LENGTHS
    )
    if (cloze := cloze_settings(config, tuple(sorted(counts)))) is not None:
        cloze |= {"model.head": "cloze"}
    described = entailment_settings(config, tuple(sorted(counts)))

    def counted(name: str, settings: Settings) -> Candidate:
        changed = configure(config, ngram_settings(rows) | settings)
        return Candidate(name, changed, tuple(balances), is_built_in=True)

    def encoding(encoder: str, manner: str, settings: Settings, **more: Any) -> Candidate:
        changed = configure(
            config, {"method": "erm", "encoder.name": encoder, "encoder.pooling": "mean"} | settings
        )
        name = f"{encoder.rpartition('/')[2]}, {manner}"
        return Candidate(name, changed, lengths=lengths, is_built_in=True, **more)

    def frozen(encoder: str, words: Settings | None = None, follows: str = "") -> Candidate:
        settings = {"train.tuning": "frozen", "model.projection_size": 0, "train.head_cost": 1.0}
        settings |= words or {}
        costs = [{"train.head_cost": cost} for cost in [1.0, 8.0]]
        variants = tuple(a | b for a, b in itertools.product(balances, costs))
        manner = str(settings.get("model.head", "frozen"))
        return encoding(encoder, manner, settings, variants=variants, follows=follows)

    def tuned(encoder: str, method: str = "erm", is_whole: bool = True) -> Candidate:
        rate = (1e-4 if encoder == small else 3e-5) if is_whole else 3e-4
        settings: Settings = {"method": method, "train.learning_rate": rate, "train.batch_size": 16}
        settings |= {
            "train.tuning": "full" if is_whole else "lora",
            "train.selection_metric": request.metric,
        }
        settings |= {"averaging.kind": "ema", "averaging.decay": 0.95, "train.log_every": 100}
        settings |= {"train.eval_every": 10**9} | balances[-(request.metric == "accuracy")]
        plain = "fine-tuned" if is_whole else "LoRA"
        if method == "erm":
            return encoding(encoder, plain, settings)
        follows = f"{encoder.rpartition('/')[2]}, {plain}"
        return encoding(encoder, f"{plain} with {method}", settings, follows=follows)

    masked = frozen(base, cloze)
    methods = ["scl_memory", *["group_dro", "coral"] * (len(set(rows.domains)) > 2)]
    return [
        counted("n-gram SVM", {"ngrams.training": "svm"}),
        counted("n-gram naive Bayes", {"ngrams.training": "counting", "ngrams.smoothing": 0.3}),
        *([frozen(entailment.USUAL_CHECKPOINT, described)] if described else []),
        frozen(small),
        masked,
        *([frozen(base, follows=masked.name)] if cloze is not None else []),
        *([frozen(sentences)] if sentences else []),
        frozen(large, cloze, follows=masked.name),
        tuned(small),
        tuned(base, is_whole=False),
        tuned(base),
        *(tuned(encoder, method) for encoder in [base, small] for method in methods),
        tuned(large, is_whole=False),
    ]


def from_sweep(request: RaceRequest) -> list[Candidate]:
    """Each run of the file, on the race's data in place of its own."""
    data = {f"data.{k}": [v] for k, v in dataclasses.asdict(request.config.data).items()}
    if descriptions := request.config.entailment.descriptions:
        data["entailment.descriptions"] = [descriptions]
    configs = [run.config for run in grid.SweepRequest(request.candidates, data, {}).expand()]
    for config in configs:
        require(
            not sees_target_text(config.method, config.model.domain_choice),
            f"{config.method} reads the target's texts, which no candidate may. Remove it.",
        )
        require(
            not (config.train.init_from or config.distil.teacher),
            "A candidate cannot start from a trained model, which may have seen the left-out rows.",
        )
    settings = [settings_of(config.to_json()) for config in configs]
    fields = list(dict.fromkeys(["encoder.name", *varying(settings)]))
    names = [describe(chosen, fields) for chosen in settings]
    return [
        Candidate(name + f" ({at + 1})" * (names.count(name) > 1), config)
        for at, (name, config) in enumerate(zip(names, configs, strict=True))
    ]
