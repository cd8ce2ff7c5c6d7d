"""A tokenizer in a form that the `tokenizers` library alone can run."""

import dataclasses
import json
from collections.abc import Collection, Sequence

import tokenizers
from tokenizers import normalizers, pre_tokenizers, processors


@dataclasses.dataclass(frozen=True)
class Portable:
    """What that library cannot cut as we do, an exported graph cuts by these numbers."""

    backend: str  # As JSON.
    window: int  # In tokens, the frame's among them.
    opening: int = 0  # The frame's tokens before the text,
    closing: int = 0  # and after it.
    tail: int = 0  # Of a text that is too long, so many tokens come from its end.
    windows: int = 1
    prefixes: tuple[str, ...] = ("",)  # To put before the text, or before each of a pair.
    is_swapped: bool = False  # A pair's second text goes first, and the prefixes are in that order.
    differences: tuple[str, ...] = ()  # From our own tokenizer, as sentences.

    @property
    def most_tokens(self) -> int:
        return self.window * self.windows

    def to_json(self) -> str:
        """It pads a batch, and cuts texts if it can do so rightly."""
        backend = tokenizers.Tokenizer.from_str(self.backend)
        pad = next((n for n in ["[PAD]", "<pad>"] if backend.token_to_id(n) is not None), None)
        pad = pad or str(backend.id_to_token(0))
        backend.enable_padding(pad_id=backend.token_to_id(pad), pad_token=pad)
        if not self.tail and self.windows == 1:
            backend.enable_truncation(self.window)
        return backend.to_str()


def byte_backend(folds_case: bool) -> str:
    """Its ids are a text's UTF-8 bytes."""
    # The library shows a printable byte as itself, and the others as the characters from 256 on.
    signs = set(pre_tokenizers.ByteLevel.alphabet())
    spare = iter(sorted(sign for sign in signs if ord(sign) >= 256))
    vocabulary = {chr(byte) if chr(byte) in signs else next(spare): byte for byte in range(256)}
    backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    if folds_case:
        # As in Python, a sigma that ends a word has a lower case of its own.
        ending = tokenizers.Regex(
            r"(?<=\p{Cased})\p{Case_Ignorable}*\K\u03a3(?!\p{Case_Ignorable}*\p{Cased})"
        )
        steps = [normalizers.Replace(ending, "\u03c2"), normalizers.Lowercase()]
        backend.normalizer = normalizers.Sequence(steps)
    return backend.to_str()


def reading_as_text(plain: tokenizers.Tokenizer, names: Collection[str]) -> tokenizers.Tokenizer:
    """A copy for which those special tokens, within a text, are ordinary characters."""
    stored = json.loads(plain.to_str())
    # One that only this list holds must stay in it, or the later ones' ids would shift.
    stored["added_tokens"] = [
        token | {"content": f"\0{token['id']}\0"} if token["content"] in names else token
        for token in stored["added_tokens"]
        if token["content"] not in names or plain.model.token_to_id(token["content"]) is None
    ]
    return tokenizers.Tokenizer.from_str(json.dumps(stored))


def framed_backend(plain: tokenizers.Tokenizer, frame: Sequence[list[int]], mask: str) -> str:
    """Sets the frame's ids around the text, or around and between the two of a pair."""
    # A mask token within a text must not pass for the gap.
    backend, pieces, fixed = reading_as_text(plain, [mask]), [], []
    slots = len(frame) - 1
    for index, ids in enumerate(frame):
        if ids:
            pieces.append(name := f"frame{index}")
            fixed.append({"id": name, "ids": ids, "tokens": list(map(plain.id_to_token, ids))})
        pieces += ["$A", "$B"][:slots][index : index + 1]
    single, pair = ("$A", pieces) if slots > 1 else (pieces, "$A $B")
    backend.post_processor = processors.TemplateProcessing(single, pair, fixed)
    return backend.to_str()
