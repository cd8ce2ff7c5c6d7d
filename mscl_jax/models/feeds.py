"""From texts to an exported graph's inputs: here, and as lines that need nothing of ours."""

import dataclasses
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import tokenizers

from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.texts import Text, sides
from mscl_jax.data.tokenizers import MOST_CHARACTERS_PER_TOKEN, valid_unicode
from mscl_jax.models.cards import example_texts
from mscl_jax.networks.tasks.base import Task

GRAPH, LABELS = "model.onnx", "labels.json"


@dataclasses.dataclass(frozen=True)
class Feed:
    """Two inputs, each [batch, length] and padded on the right."""

    ids: str
    mask: str
    most_read: int  # In tokens, or in characters if it has no tokenizer.
    tokenizer: str = ""  # The file's name. Without one, the ids are a tidied text's code points.
    prefixes: Sequence[str] = ("",)
    is_swapped: bool = False  # A pair's second text is tokenized first.

    def opened(self, folder: Path) -> Callable[[list[Text]], list[list[int]]]:
        if not self.tokenizer:
            tidied = NgramTokenizer([1], [], 2, self.most_read).tidied
            return lambda texts: [list(map(ord, tidied(text))) for text in texts]
        backend = tokenizers.Tokenizer.from_buffer((folder / self.tokenizer).read_bytes())
        backend.no_padding()
        return lambda texts: [e.ids for e in backend.encode_batch_fast([*map(self._given, texts)])]

    def _given(self, given: Text) -> str | tuple[str, ...]:
        # Tokenizing the middle of a whole book would only take time and memory.
        reach = MOST_CHARACTERS_PER_TOKEN * self.most_read
        if self.prefixes[1:]:
            both = zip(self.prefixes, sides(given)[:: -1 if self.is_swapped else 1], strict=True)
            return tuple(prefix + valid_unicode(side[:reach]) for prefix, side in both)
        text = valid_unicode(given)
        return self.prefixes[0] + (f"{text[:reach]} {text[-reach:]}" if text[2 * reach :] else text)

    def lines(self, are_pairs: bool) -> list[str]:
        """Python that adds its two arrays to `inputs`."""
        if not self.tokenizer:
            half = self.most_read // 2 // (1 + are_pairs)
            row = '"\\x1f".join(f" {tidy(t)} " for t in text)' if are_pairs else 'f" {tidy(text)} "'
            return [
                f'ends = lambda t: t[:{half}] + " " + t[-{half}:] if len(t) > {2 * half} else t',
                'tidy = lambda t: ends(" ".join('
                'unicodedata.normalize("NFC", ends(t).lower()).split()))',
                f"rows = [{row} for text in texts]",
                "codes = np.array([[ord(c) for c in r.ljust(max(map(len, rows)))] for r in rows])",
                f'inputs |= {{"{self.ids}": codes, "{self.mask}": '
                "np.int64(np.arange(codes.shape[1]) < [[len(r)] for r in rows])}",
            ]
        # A tokenizer may delete U+001F, which is a space to the model.
        first, second = (
            f'"{prefix}" + ' * bool(prefix) + f'{name}.replace("\\x1f", " ")'
            for prefix, name in [(self.prefixes[0], "a"), (self.prefixes[-1], "b")]
        )
        names = "b, a" if self.is_swapped else "a, b"
        row = f"({first}, {second}) for {names}" if are_pairs else f"{first} for a"
        return [
            f'tokenizer = tokenizers.Tokenizer.from_file("{self.tokenizer}")',
            'tokenizer = tokenizer.compile() if tokenizers.__version__ >= "1" else tokenizer',
            f"batch = tokenizer.encode_batch([{row} in texts])",
            f'inputs |= {{"{self.ids}": np.int64([e.ids for e in batch]), '
            f'"{self.mask}": np.int64([e.attention_mask for e in batch])}}',
        ]

    def arrays(self, rows: list[list[int]]) -> dict[str, np.ndarray]:
        mask = np.arange(max(map(len, rows))) < np.array([[len(row)] for row in rows])
        ids = np.zeros(mask.shape, np.int64)
        ids[mask] = np.concatenate(rows)
        return {self.ids: ids, self.mask: mask.astype(np.int64)}


def serving_notes(feeds: Sequence[Feed]) -> list[str]:
    has_tokenizer = any(feed.tokenizer for feed in feeds)
    return [
        f"It needs only `pip install numpy onnxruntime{' tokenizers' * has_tokenizer}`.",
        *(
            f"For `{feed.ids}`, each text is lower-cased, has its spaces evened out and its middle "
            "cut if it is long, and is given as its characters' Unicode numbers, with a space at "
            "each end."
            for feed in feeds
            if not feed.tokenizer
        ),
        "Files that the code does not open are for `mscl predict`.",
    ]


def serving_lines(feeds: Sequence[Feed], task: Task, are_pairs: bool) -> str:
    modules = sorted({"tokenizers" if feed.tokenizer else "unicodedata" for feed in feeds})
    answers = "[labels[at] for at in probabilities.argmax(axis=1)]"
    thresholds, deciding = 'json.load(open("model.json", "rb"))["thresholds"]', []
    if task.is_multi_label:
        rows = f"probabilities >= ({thresholds} or 0.5)"
        answers = f"[np.array(labels)[row].tolist() for row in {rows}]"
    elif task.thresholds:
        deciding = [
            f"least = np.array({thresholds})  # A label that has one is given if it reaches it.",
            "ranks = np.where(least > 0, np.where(probabilities >= least, 2, -1), probabilities)",
        ]
        answers = answers.replace("probabilities", "ranks")
    return "\n".join([
        'import os; os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # No usage reports to Microsoft.',
        f"import json, numpy as np, onnxruntime, {', '.join(modules)}",
        example_texts(are_pairs),
        f'inputs, labels = {{}}, json.load(open("{LABELS}", "rb"))',
        *(line for feed in feeds for line in feed.lines(are_pairs)),
        f'probabilities = onnxruntime.InferenceSession("{GRAPH}").run(None, inputs)[0]',
        *deciding,
        f"print({answers})",
    ])  # fmt: skip
