"""The words from which a head can start: a cloze's for its gap, or a sentence for each label."""

import abc
import dataclasses
import enum
import json
import re
from collections.abc import Iterable, Mapping, Sequence

from mscl_jax.core import roles
from mscl_jax.core.errors import UserError, require, unknown
from mscl_jax.core.roles import Trait
from mscl_jax.data.config import comma_separated

PAIR = "{pair}"


class ClozeStart(enum.StrEnum):
    """How the words' scores are adjusted before the first step."""

    FITTED = enum.auto()  # The centred scores are scaled, shifted and turned to fit the labels.
    CENTRED = enum.auto()  # Each label's median score over the training texts is removed.
    RAW = enum.auto()


class Wording(abc.ABC):
    __slots__ = ()

    @abc.abstractmethod
    def parsed_words(self) -> dict[str, list[str]]:
        """Of the labels that it names."""

    @abc.abstractmethod
    def words_for(self, labels: Sequence[str], is_pair: bool) -> list[list[str]]:
        """A label that it does not name has words from its own name."""

    @abc.abstractmethod
    def set_words(self, words: Mapping[str, list[str]]) -> None: ...

    @abc.abstractmethod
    def check_pairs(self, is_pair: bool) -> None: ...

    @abc.abstractmethod
    def adjustment(self, has_labels: bool) -> ClozeStart: ...


@dataclasses.dataclass(slots=True)
class ClozeConfig(Wording):
    template: str = roles.tuning("{text} All in all, it was {mask}.")
    # Such as "positive:great|good,negative:bad". A label that it leaves out is its own word.
    words: str = roles.tuning("")
    start: ClozeStart = roles.model(ClozeStart.FITTED, Trait.VARIANT)

    def validate(self) -> None:
        slots = sorted(re.findall(r"\{(text|pair|mask)\}", self.template))
        require(
            slots in [["mask", "text"], ["mask", "pair", "text"]],
            "cloze.template needs {text} and {mask}, once each, and for pairs {pair}. "
            f"It is {self.template!r}.",
        )
        self.parsed_words()

    def words_for(self, labels: Sequence[str], is_pair: bool) -> list[list[str]]:
        given = self.parsed_words()
        if strange := sorted(given.keys() - set(labels)):
            raise unknown("label in cloze.words", strange[0], labels)
        wordless = [
            name for name in labels if name not in given and not any(map(str.isalpha, name))
        ]
        require(
            not wordless,
            f"The labels {wordless[:10]} are no words. Give some for each, as in "
            "--config.cloze.words='1:great|good,0:terrible|bad'.",
        )
        return [given.get(label, [label.replace("_", " ")]) for label in labels]

    def parsed_words(self) -> dict[str, list[str]]:
        parsed: dict[str, list[str]] = {}
        for entry in comma_separated(self.words):
            label, _, listed = (part.strip() for part in entry.rpartition(":"))
            words = [word.strip() for word in listed.split("|")]
            require(
                bool(label) and all(words) and label not in parsed,
                f"Write cloze.words as LABEL:WORD|WORD,LABEL:WORD, each label once: {entry!r}.",
            )
            parsed[label] = words
        return parsed

    def set_words(self, words: Mapping[str, list[str]]) -> None:
        self.words = ",".join(f"{label}:{'|'.join(choices)}" for label, choices in words.items())

    def check_pairs(self, is_pair: bool) -> None:
        require(
            (PAIR in self.template) == is_pair,
            "cloze.template must have {pair} if, and only if, data.pair_column is set.",
        )

    def adjustment(self, has_labels: bool) -> ClozeStart:
        lacks_labels = self.start == ClozeStart.FITTED and not has_labels
        return ClozeStart.CENTRED if lacks_labels else self.start


@dataclasses.dataclass(slots=True)
class EntailmentConfig(Wording):
    # As JSON: for each label a sentence, or a list of them, that is true of its texts.
    descriptions: str = roles.tuning("")
    layer: int = roles.tuning(0)  # If set, the head also reads that layer's mean state.

    @classmethod
    def of(cls, descriptions: Iterable[tuple[str, str]]) -> "EntailmentConfig":
        words: dict[str, list[str]] = {}
        for label, sentence in descriptions:
            words.setdefault(label, []).append(sentence)
        (config := cls()).set_words(words)
        return config

    def validate(self) -> None:
        self.parsed_words()

    def parsed_words(self) -> dict[str, list[str]]:
        try:
            given = json.loads(self.descriptions or "{}").items()
            parsed = {label: [v] if isinstance(v, str) else [*v] for label, v in given}
            if all(sentences and all(map(str.strip, sentences)) for sentences in parsed.values()):
                return parsed
        except (ValueError, AttributeError, TypeError):
            pass
        raise UserError(
            'Write entailment.descriptions as JSON, such as {"bug": "Something is broken."}, and '
            f"not as {self.descriptions!r}."
        )

    def words_for(self, labels: Sequence[str], is_pair: bool) -> list[list[str]]:
        given, frame = self.parsed_words(), "On {pair}, this is" if is_pair else "This is about"
        wordless = [n for n in labels if n not in given and not any(map(str.isalpha, n))]
        require(not wordless, f"The labels {wordless[:10]} are no words. Give each a description.")
        return [given.get(label, [f"{frame} {label.replace('_', ' ')}."]) for label in labels]

    def set_words(self, words: Mapping[str, list[str]]) -> None:
        self.descriptions = json.dumps(words, ensure_ascii=False, sort_keys=True) if words else ""

    def check_pairs(self, is_pair: bool) -> None:
        for sentence in (one for listed in self.parsed_words().values() for one in listed):
            require(
                sentence.count(PAIR) == is_pair,
                "A description must have {pair}, once, if and only if there is a pair column: "
                f"{sentence!r}.",
            )

    def check_labels(self, labels: Sequence[str]) -> None:
        """Those of the whole table. One fold of it may well lack some."""
        if strange := sorted(self.parsed_words().keys() - set(labels)):
            raise unknown("label among the descriptions", strange[0], labels)

    def adjustment(self, has_labels: bool) -> ClozeStart:
        # Its scores are odds already, and centring them would make a rare label common.
        return ClozeStart.FITTED if has_labels else ClozeStart.RAW
