"""Tokenizers: texts to token ids, saved and restored with a model."""

import abc
import dataclasses
import functools
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence, Sized
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import tokenizers

from mscl_jax.core.errors import UserError, require
from mscl_jax.core.progress import tracked
from mscl_jax.data.portable import Portable, byte_backend, reading_as_text
from mscl_jax.data.texts import Text, sides, spaced

MOST_REMEMBERED = 200_000  # Texts. At 180 tokens each, their ids take 170 MB.
_CHUNK_TEXTS = 1024
MOST_CHARACTERS_PER_TOKEN = 50
_UNKNOWN_WORD = "[UNK]"
TOKENIZERS: dict[str, type["Tokenizer"]] = {}  # By their kind.


@dataclasses.dataclass(frozen=True)
class Encoded:
    """The token ids of many texts, end to end."""

    ids: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, rows: Sequence[np.ndarray]) -> Self:
        lengths = np.array([len(row) for row in rows], np.int32)
        ids = np.concatenate([np.zeros(0, np.int32), *rows], dtype=np.int32)
        return cls(ids, np.cumsum(lengths, dtype=np.int64) - lengths, lengths)

    def row(self, at: int) -> np.ndarray:
        return self.ids[self.starts[at] :][: self.lengths[at]]

    def rows(self) -> list[np.ndarray]:
        return list(map(self.row, range(len(self.lengths))))


class Tokenizer(abc.ABC):
    kind: ClassVar[str]  # Its name in a model bundle.
    unit: ClassVar[str] = "tokens"
    max_length: int
    tail_length: int = 0  # Of a text that is too long, so many tokens come from its end.
    _closing_tokens: int = 0  # Special ones, which end even a text that is cut.
    _known: dict[Text, np.ndarray] | None = None

    def __init_subclass__(cls) -> None:
        if kind := vars(cls).get("kind"):
            TOKENIZERS[kind] = cls

    def remember(self) -> None:
        """From now on, tokenizes none of the first `MOST_REMEMBERED` texts twice."""
        self._known = self._known or {}

    def encode(self, texts: Iterable[Text]) -> Encoded:
        """Each text's ids, cut to `max_length`."""
        if self._known is None:
            total = len(texts) if isinstance(texts, Sized) else None
            rows = list(tracked(self._ids(iter(texts)), "Tokenizing", total))
        else:
            texts = list(texts)
            new = [text for text in dict.fromkeys(texts) if text not in self._known]
            fresh = dict(zip(new, self._ids(iter(new)), strict=True))
            rows = [fresh[text] if text in fresh else self._known[text] for text in texts]
            self._known.update(itertools.islice(fresh.items(), MOST_REMEMBERED - len(self._known)))
        return Encoded.of(rows)

    def share_truncated(self, texts: Iterable[Text]) -> float:
        return float(np.mean([len(ids) > self.max_length for ids in self._whole_ids(iter(texts))]))

    def share_unknown(self, texts: Iterable[Text]) -> float:
        """Of the texts' tokens."""
        return 0.0

    @property
    def limit(self) -> str:
        return f"It reads at most {self.max_length} {self.unit} of a text, {self._ends_read}."

    @property
    def _ends_read(self) -> str:
        return "from its start and its end" if self.tail_length else "from its start"

    def portable(self) -> Portable:
        raise UserError("This model's tokenizer has no form that an export could hold.")

    def settings(self) -> dict[str, Any]:
        """What `load` takes besides the folder."""
        return {"max_length": self.max_length, "tail_length": self.tail_length}

    def _ids(self, texts: Iterator[Text]) -> Iterator[np.ndarray]:
        tail = max(self.tail_length, self._closing_tokens)
        for ids in self._whole_ids(texts):
            if len(ids) > self.max_length:
                ids = np.concatenate([ids[: self.max_length - tail], ids[len(ids) - tail :]])
            yield ids

    @abc.abstractmethod
    def _whole_ids(self, texts: Iterator[Text]) -> Iterator[np.ndarray]: ...

    @abc.abstractmethod
    def save(self, folder: Path) -> None: ...

    @classmethod
    @abc.abstractmethod
    def load(cls, folder: Path, **settings: Any) -> Self: ...


class VocabularyTokenizer(Tokenizer):
    """A pretrained encoder's tokenizer, or a vocabulary of whole words."""

    kind = "vocabulary"

    def __init__(
        self, backend: tokenizers.Tokenizer, max_length: int, tail_length: int = 0
    ) -> None:
        self._backend, self.max_length, self.tail_length = backend, max_length, tail_length
        # Some checkpoints ship a tokenizer that pads or cuts to a length of its own.
        backend.no_padding()
        backend.no_truncation()
        self._closing_tokens = max(len(backend.encode("").ids) - 1, 0)

    @classmethod
    def of_words(
        cls, texts: Iterable[Text], vocab_size: int, folds_case: bool, *lengths: int
    ) -> Self:
        """Words and punctuation. Those beyond the commonest share one id."""
        backend = tokenizers.Tokenizer(tokenizers.models.WordLevel(unk_token=_UNKNOWN_WORD))
        if folds_case:
            backend.normalizer = tokenizers.normalizers.Lowercase()
        backend.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
        trainer = tokenizers.trainers.WordLevelTrainer(
            vocab_size=vocab_size, special_tokens=[_UNKNOWN_WORD], show_progress=False
        )
        backend.train_from_iterator(map(valid_unicode, texts), trainer)
        return cls(backend, *lengths)

    @property
    def backend(self) -> tokenizers.Tokenizer:
        return self._backend

    def portable(self) -> Portable:
        closing = self._closing_tokens
        opening = len(self._backend.encode("").ids) - closing
        tail = max(self.tail_length - closing, 0)
        portable = Portable(self._backend.to_str(), self.max_length, opening, closing, tail)
        if isinstance(self._backend.model, tokenizers.models.WordLevel):
            note = "Its tokenizer.json lists words of the training texts, names among them."
            return dataclasses.replace(portable, differences=(note,))
        return portable

    def for_pairs(self) -> "PairTokenizer":
        return PairTokenizer(self._backend, self.max_length, self.tail_length)

    @property
    def segment_separator(self) -> int | None:
        """The id after which the second segment begins. None if both are numbered alike."""
        encoding = self._backend.encode("a", "b")
        return encoding.ids[encoding.type_ids.index(1) - 1] if 1 in encoding.type_ids else None

    def vocabulary(self) -> dict[str, int]:
        return self._backend.get_vocab()

    def word_ids(self, words: str) -> list[int]:
        """With no special token around them."""
        return self._backend.encode(words, add_special_tokens=False).ids

    @functools.cached_property
    def unknown_id(self) -> int | None:
        """A vocabulary of bytes has none."""
        model = json.loads(self._backend.to_str())["model"]
        name = model.get("unk_token")
        return self._backend.token_to_id(name) if name else model.get("unk_id")

    def share_unknown(self, texts: Iterable[Text]) -> float:
        ids = np.concatenate([*self._encode_ends(iter(texts), False)])
        return float((ids == self.unknown_id).sum() / max(len(ids), 1))

    def _whole_ids(self, texts: Iterator[Text]) -> Iterator[np.ndarray]:
        return self._encode_ends(texts, adds_special_tokens=True)

    def _encode_ends(
        self, texts: Iterator[Text], adds_special_tokens: bool
    ) -> Iterator[np.ndarray]:
        # Tokenizing the middle of a whole book would only take time and memory.
        reach = MOST_CHARACTERS_PER_TOKEN * self.max_length
        ends = (f"{t[:reach]} {t[-reach:]}" if len(t) > 2 * reach else t for t in map(str, texts))
        while chunk := list(itertools.islice(map(valid_unicode, ends), _CHUNK_TEXTS)):
            for encoding in self._backend.encode_batch_fast(chunk, False, adds_special_tokens):
                yield np.array(encoding.ids, np.int32)

    def save(self, folder: Path) -> None:
        self._backend.save(str(folder / "tokenizer.json"))

    @classmethod
    def load(cls, folder: Path, **settings: Any) -> Self:
        content = (folder / "tokenizer.json").read_bytes()
        return cls(tokenizers.Tokenizer.from_buffer(content), **settings)


class PairTokenizer(VocabularyTokenizer):
    """Two texts, set apart as the encoder expects. The longer one is cut first."""

    kind = "pairs"

    def __init__(
        self, backend: tokenizers.Tokenizer, max_length: int, tail_length: int = 0
    ) -> None:
        super().__init__(backend, max_length)
        require(not tail_length, "Pairs are cut at their ends. Unset encoder.tail_length.")
        backend.encode_special_tokens = True  # Or "[SEP]" within a text would end it.
        self._room = max_length - backend.num_special_tokens_to_add(is_pair=True)
        require(self._room >= 2, f"encoder.max_length is {max_length}, too short for two texts.")

    def portable(self) -> Portable:
        added = self._backend.get_added_tokens_decoder().values()
        backend = reading_as_text(
            self._backend, [token.content for token in added if token.special]
        )
        return Portable(backend.to_str(), self.max_length, prefixes=("", ""))

    def _encodings(self, texts: Iterator[Text]) -> Iterator[tokenizers.Encoding]:
        reach = MOST_CHARACTERS_PER_TOKEN * self.max_length
        pairs = (tuple(valid_unicode(s[:reach]) for s in sides(t)) for t in texts)
        while chunk := list(itertools.islice(pairs, _CHUNK_TEXTS)):
            yield from self._backend.encode_batch_fast(chunk)

    def _whole_ids(self, texts: Iterator[Text]) -> Iterator[np.ndarray]:
        return (np.array(encoding.ids, np.int32) for encoding in self._encodings(texts))

    def _ids(self, texts: Iterator[Text]) -> Iterator[np.ndarray]:
        # The library's own truncation would also build every pairing of the parts cut off.
        for encoding in self._encodings(texts):
            ids = np.array(encoding.ids, np.int32)
            if len(ids) > self.max_length:
                sides = np.array(encoding.sequence_ids, float)
                shorter, longer = sorted((np.flatnonzero(sides == n) for n in [0, 1]), key=len)
                kept = min(len(shorter), self._room // 2)
                ids = np.delete(ids, np.concatenate([shorter[kept:], longer[self._room - kept :]]))
            yield ids


class ByteTokenizer(Tokenizer):
    """A text's UTF-8 bytes."""

    kind, unit = "bytes", "bytes"

    def __init__(self, max_length: int, tail_length: int = 0, folds_case: bool = False) -> None:
        self.max_length, self.tail_length, self._folds_case = max_length, tail_length, folds_case

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"folds_case": self._folds_case}

    def portable(self) -> Portable:
        return Portable(byte_backend(self._folds_case), self.max_length, tail=self.tail_length)

    def _whole_ids(self, texts: Iterator[Text]) -> Iterator[np.ndarray]:
        for text in (spaced(str(given)) for given in texts):
            text = text.lower() if self._folds_case else text
            try:
                # Restores the bytes of a document that was not UTF-8.
                content = text.encode(errors="surrogateescape")
            except UnicodeEncodeError:
                content = text.encode(errors="replace")
            yield np.frombuffer(content, np.uint8)

    def save(self, folder: Path) -> None:
        """There is nothing to store."""

    @classmethod
    def load(cls, folder: Path, **settings: Any) -> Self:
        return cls(**settings)


def valid_unicode(text: Text) -> str:
    """JSON escapes and undecodable files can leave lone surrogates, which `tokenizers` refuses."""
    return spaced(str(text)).encode(errors="replace").decode()
