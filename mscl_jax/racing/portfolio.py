"""The built-in candidates, in the order that `benchmarks.field` found best."""

import dataclasses
import functools
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from mscl_jax.config.loading import configure
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names
from mscl_jax.encoders import entailment
from mscl_jax.objectives.class_weights import as_setting
from mscl_jax.racing import wordings
from mscl_jax.racing.candidates import Candidate, Options, Settings
from mscl_jax.racing.languages import english_share
from mscl_jax.racing.ordering import RARE
from mscl_jax.racing.request import RaceRequest
from mscl_jax.studies.sweeps.baselines import BASELINE, ngram_settings, tf_idf_settings


class Encoder(NamedTuple):
    name: str
    middle_layer: int  # Two thirds of the way up.

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2]


class Family(NamedTuple):
    """The encoders for one kind of text. Where there is a list, it goes up in size."""

    small: Encoder
    entailing: list[Encoder]
    masked: list[Encoder]  # Trained to fill gaps.
    embedding: list[Encoder]  # Trained to give a text's vector.


def english() -> Family:
    return Family(
        Encoder("sentence-transformers/all-MiniLM-L6-v2", 4),
        [
            Encoder(entailment.USUAL_CHECKPOINT, 8),
            Encoder("MoritzLaurer/deberta-v3-large-zeroshot-v2.0", 16),
        ],
        [Encoder("FacebookAI/roberta-base", 8), Encoder("FacebookAI/roberta-large", 16)],
        [Encoder("intfloat/e5-base-v2", 8), Encoder("sentence-transformers/all-mpnet-base-v2", 8)],
    )


def multilingual() -> Family:
    return Family(
        Encoder("sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2", 8),
        [Encoder("MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7", 8)],
        [Encoder("FacebookAI/xlm-roberta-base", 8), Encoder("FacebookAI/xlm-roberta-large", 16)],
        [],
    )


_ALL_ENGLISH, _SOME_ENGLISH = 0.9, 0.4  # Shares of the rows.
_MANY_LABELS = 20
_LENGTHS = (256, 128, 64)
_UNEVEN = 1.25  # The commonest label's rows, over the rarest one's.
_COSTS: Options = ({"train.head_cost": 1.0}, {"train.head_cost": 8.0})


def baseline(request: RaceRequest, rows: Examples) -> Candidate:
    return Candidate(BASELINE, configure(request.config, tf_idf_settings(rows)), is_built_in=True)


def built_in(
    request: RaceRequest, rows: Examples, is_accelerator: bool, begun: Container[str] = ()
) -> list[Candidate]:
    """`begun` names those that a stored race has tried, which it keeps whatever the portfolio."""
    maker, share = _Maker(request, rows, is_accelerator), english_share(rows)
    families = [english()] * (share >= _SOME_ENGLISH) + [multilingual()] * (share < _ALL_ENGLISH)
    scouts = [maker.scout(family) for family in families]
    bayes = {"ngrams.training": "counting", "ngrams.smoothing": 0.3}
    counted = [
        maker.counted("n-gram SVM", {"ngrams.training": "svm"}),
        maker.counted("n-gram naive Bayes", bayes),
    ]
    # An SVM is solved anew for each label.
    field = [*counted[:: -1 if len(count_names(rows.labels)) > _MANY_LABELS else 1], *scouts]
    for family, scout in zip(families, scouts, strict=True):
        others = [*maker.frozen_ones(family), *maker.tuned_ones(family)]
        field += [dataclasses.replace(other, scout=scout.name) for other in others]
    names = {candidate.name for candidate in field}
    former = (one for family in [english(), multilingual()] for one in maker.of_version_1(family))
    return field + [one for one in former if one.name in begun and one.name not in names]


@dataclasses.dataclass(frozen=True)
class _Maker:
    request: RaceRequest
    rows: Examples
    is_accelerator: bool

    @functools.cached_property
    def _counts(self) -> dict[str, int]:
        return dict(sorted(count_names(self.rows.labels).items()))

    @property
    def _labels(self) -> tuple[str, ...]:
        return tuple(self._counts)

    def _is_uneven(self, ratio: float) -> bool:
        counts = self._counts.values()
        return max(counts) > ratio * min(counts) and not self.request.config.data.multi_label

    def _tilted(self, power: float) -> Settings:
        """Each label counts as its share of the table to that power, whichever rows are taken."""
        most = max(self._counts.values())
        weights = {name: float(f"{(n / most) ** power:.3g}") for name, n in self._counts.items()}
        return {"train.balance": "class", "train.class_weights": as_setting(weights)}

    @property
    def _balances(self) -> Options:
        even, plain = ({"train.balance": n, "train.class_weights": ""} for n in ["both", "none"])
        if self._is_uneven(RARE):
            return self._tilted(0.5), even, self._tilted(1)
        return (even, plain) if self._is_uneven(_UNEVEN) else (plain,)

    def counted(self, name: str, settings: Settings) -> Candidate:
        config = configure(self.request.config, ngram_settings(self.rows) | settings)
        return Candidate(name, config, (self._balances,), is_built_in=True)

    def _encoding(
        self, encoder: Encoder, manner: str, settings: Settings, **more: Any
    ) -> Candidate:
        usual = {"method": "erm", "encoder.name": encoder.name, "encoder.pooling": "mean"}
        config = configure(self.request.config, usual | settings)
        lengths = tuple(
            {
                "encoder.max_length": length,
                "encoder.tail_length": 0 if config.data.pair_column else length // 2,
            }
            for length in (512,) * (self.is_accelerator and manner != "entailment") + _LENGTHS
        )
        name = f"{encoder.short_name}, {manner}"
        return Candidate(name, config, lengths=lengths, is_built_in=True, **more)

    def _frozen(
        self,
        encoder: Encoder,
        manner: str,
        settings: Settings,
        *choices: Options,
        follows: str = "",
    ) -> Candidate:
        solved = {"train.tuning": "frozen", "model.projection_size": 0, "train.head_cost": 1.0}
        every = self._balances, *(choices or [_COSTS])
        return self._encoding(encoder, manner, solved | settings, choices=every, follows=follows)

    def scout(self, family: Family) -> Candidate:
        """The whole encoder goes first, since its pass gives the middle layer too."""
        # Left to itself, the shallower one would be too small to round, and so be read again.
        alike = {} if self.is_accelerator else {"train.precision": "int8"}
        layers = tuple(alike | {"encoder.layer": at} for at in [0, family.small.middle_layer])
        return self._frozen(family.small, "frozen", {}, layers, _COSTS)

    def _middle(self, encoder: Encoder, follows: str = "") -> Candidate:
        layer = encoder.middle_layer
        return self._frozen(encoder, f"layer {layer}", {"encoder.layer": layer}, follows=follows)

    def _entailing(self, encoder: Encoder, words: Settings, follows: str = "") -> Candidate:
        """The middle layer helps where the words alone do not, and misleads where they do."""
        ways = [(encoder.middle_layer, 1.0), (encoder.middle_layer, 6.0), (0, 0.2)]
        options = tuple({"entailment.layer": at, "train.head_cost": cost} for at, cost in ways)
        return self._frozen(encoder, "entailment", words | options[0], options, follows=follows)

    def frozen_ones(self, family: Family) -> Iterator[Candidate]:
        config, (masked, large) = self.request.config, family.masked
        if sentences := wordings.entailment_settings(config, self._labels):
            yield (first := self._entailing(family.entailing[0], sentences))
            yield from (self._entailing(e, sentences, first.name) for e in family.entailing[1:])
        else:
            yield self._middle(family.entailing[0])
        if family.embedding:
            (e5, other), prefix = family.embedding, "" if config.data.pair_column else "query: "
            yield (first := self._frozen(e5, "frozen", {"encoder.prefix": prefix}))
            yield self._frozen(other, "frozen", {}, follows=first.name)
        words = wordings.cloze_settings(config, self._labels)
        if words and wordings.is_for_a_cloze(config, self._labels):
            yield (first := self._frozen(masked, "cloze", words))
            yield self._frozen(large, "cloze", words, follows=first.name)
        yield (first := self._middle(masked))
        yield self._middle(large, first.name)
        if sentences:  # It reads a text once, and so can afford more rows.
            yield self._middle(family.entailing[0])

    def _tuned(
        self, encoder: Encoder, rate: float, method: str = "erm", is_whole: bool = True
    ) -> Candidate:
        metric = self.request.metric
        is_balanced = self._is_uneven(_UNEVEN) and metric != "accuracy"
        settings: Settings = {
            "method": method,
            "train.learning_rate": rate,
            "train.batch_size": 16,
            "train.tuning": "full" if is_whole else "lora",
            "train.selection_metric": metric,
            "train.balance": "both" if is_balanced else "none",
            "train.log_every": 100,
            "train.eval_every": 10**9,
            "averaging.kind": "ema",
            "averaging.decay": 0.95,
        }
        tilt = self._tilted(0.5 if is_balanced else 1)
        more: dict[str, Any] = {"choices": ((tilt,),)} if self._is_uneven(RARE) else {}
        plain = "fine-tuned" if is_whole else "LoRA"
        if method == "erm":
            return self._encoding(encoder, plain, settings, **more)
        follows = f"{encoder.short_name}, {plain}"
        return self._encoding(encoder, f"{plain} with {method}", settings, follows=follows, **more)

    def tuned_ones(self, family: Family) -> Iterator[Candidate]:
        small, (base, large) = family.small, family.masked
        yield self._tuned(small, 1e-4)
        yield self._tuned(base, 3e-4, is_whole=False)
        yield self._tuned(base, 3e-5)
        methods = ["scl_memory", *["group_dro", "coral"] * (len(set(self.rows.domains)) > 2)]
        for encoder, rate in [(base, 3e-5), (small, 1e-4)]:
            yield from (self._tuned(encoder, rate, method) for method in methods)
        yield self._tuned(large, 3e-4, is_whole=False)

    def of_version_1(self, family: Family) -> Iterator[Candidate]:
        words = wordings.cloze_settings(self.request.config, self._labels)
        for encoder in family.masked:
            yield self._frozen(encoder, "frozen", {})
            if words:
                yield self._frozen(encoder, "cloze", words)
