"""A tokenizer that sets each text in fixed words: a prefix, or a cloze's template."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np
import tokenizers

from mscl_jax.core.errors import UserError, require
from mscl_jax.data.portable import Portable, framed_backend
from mscl_jax.data.texts import Text, sides
from mscl_jax.data.tokenizers import VocabularyTokenizer

_SLOT = re.compile(r"( ?)\{(text|pair)\}")


class FramedTokenizer(VocabularyTokenizer):
    """Only the text is ever cut. One too long for a window fills more, each with its own frame."""

    kind = "framed"

    def __init__(
        self,
        backend: tokenizers.Tokenizer,
        window_length: int,
        tail_length: int,
        windows: int,
        template: str,
        mask_token: str = "",
    ) -> None:
        super().__init__(backend, window_length * windows, tail_length)
        self._windows, self._template, self._mask_token = windows, template, mask_token
        # A space goes with the word after it, as tokenizers that mark spaces expect.
        pieces = _SLOT.split(template.replace("{mask}", mask_token or "{mask}"))
        self._slots = [
            (space, name == "pair") for space, name in zip(pieces[1::3], pieces[2::3], strict=True)
        ]
        self._frame = [self.word_ids(words) for words in pieces[::3]]
        sample = backend.encode("a")
        inner = [at for at, side in enumerate(sample.sequence_ids) if side is not None]
        self._frame[0] = sample.ids[: inner[0]] + self._frame[0]
        self._frame[-1] += sample.ids[inner[-1] + 1 :]

        self.mask_id = backend.token_to_id(mask_token) if mask_token else None
        fixed = list(itertools.chain(*self._frame))
        self._room = window_length - len(fixed)
        require(
            self._room >= len(self._slots),
            f"{template!r} takes {len(fixed)} tokens, and encoder.max_length is {window_length}. "
            "Raise that, to leave room for the text.",
        )
        require(
            self.mask_id is None or fixed.count(self.mask_id) == 1,
            f"cloze.template must have one gap, and {mask_token} in it would be another.",
        )
        require(
            len(self._slots) == 1 or (windows == 1 and not tail_length),
            "Pairs are cut at their ends. Unset encoder.tail_length and encoder.windows.",
        )

    def settings(self) -> dict[str, Any]:
        return {
            "window_length": self.max_length // self._windows,
            "tail_length": self.tail_length,
            "windows": self._windows,
            "template": self._template,
            "mask_token": self._mask_token,
        }

    def portable(self) -> Portable:
        order, frame = [is_pair for _, is_pair in self._slots], self._frame
        minds_space = self.word_ids(" a") != self.word_ids("a") or bool(self.word_ids(" "))
        spaces = [space * minds_space for space, _ in self._slots]
        differences = []
        if self._mask_token:
            differences.append(f"{self._mask_token} within a text is read as text, not dropped.")
        if order[1:] and self._room % 2:
            differences.append("If both texts of a pair are cut, the other may keep a token more.")
        return Portable(
            framed_backend(self._backend, frame, self._mask_token),
            self.max_length // self._windows,
            len(frame[0]),
            len(frame[-1]),
            min(self.tail_length, self._room * self._windows),
            self._windows,
            tuple(spaces),
            order[0],
            tuple(differences),
        )

    def for_pairs(self) -> NoReturn:
        raise UserError("A prefix and encoder.windows are for single texts, and these are pairs.")

    def _contents(self, texts: Iterator[Text]) -> Iterator[tuple[np.ndarray, ...]]:
        """Each text's ids for each slot. A mask token within a text would pass for the gap."""
        filled = (space + sides(text)[side] for text in texts for space, side in self._slots)
        encoded = (ids[ids != self.mask_id] for ids in self._encode_ends(filled, False))
        return zip(*[encoded] * len(self._slots), strict=True)

    def _framed(self, *contents: np.ndarray) -> np.ndarray:
        """One window."""
        parts: Any = itertools.chain(*itertools.zip_longest(self._frame, contents, fillvalue=()))
        return np.concatenate([np.asarray(part, np.int32) for part in parts])

    def _windowed(self, ids: np.ndarray) -> np.ndarray:
        starts = range(0, max(len(ids), 1), self._room)
        return np.concatenate([self._framed(ids[at : at + self._room]) for at in starts])

    def _whole_ids(self, texts: Iterator[Text]) -> Iterator[np.ndarray]:
        for contents in self._contents(texts):
            yield self._framed(*contents) if contents[1:] else self._windowed(*contents)

    def _ids(self, texts: Iterator[Text]) -> Iterator[np.ndarray]:
        room = self._room * self._windows
        tail = min(self.tail_length, room)
        for ids, *others in self._contents(texts):
            if others:
                kept = min(len(ids), max(room - len(others[0]), room // 2))
                yield self._framed(ids[:kept], others[0][: room - kept])
            elif len(ids) > room:
                yield self._windowed(np.concatenate([ids[: room - tail], ids[len(ids) - tail :]]))
            else:
                yield self._windowed(ids)
