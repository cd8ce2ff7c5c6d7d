"""An exported graph's inputs, and the cutting of long texts, which happens within it."""

import numpy as np

from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.portable import Portable
from mscl_jax.data.tokenizers import Tokenizer
from mscl_jax.export.ngram_graph import hashed_ngrams
from mscl_jax.lowering.graph import Graph, Value
from mscl_jax.models.feeds import Feed


class GraphInputs:
    """Members of an ensemble that read texts alike share a pair of inputs."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.feeds = graph, list[Feed]()
        self.tokenizer_files: dict[str, str] = {}  # Their contents, by name.
        self.differences: list[str] = []
        self.reads_whole_batches = False  # If so, a text's answer depends on its batch.
        self._inputs: dict[object, tuple[Value, Value]] = {}

    def ids_for(self, tokenizer: NgramTokenizer) -> tuple[Value, Value]:
        if (most := tokenizer.settings()["max_characters"]) not in self._inputs:
            suffix = _suffix(len(self.feeds) - len(self.tokenizer_files))
            self._add(most, Feed(f"code_points{suffix}", f"code_point_mask{suffix}", most))
        return hashed_ngrams(tokenizer, *self._inputs[most])

    def windows_for(self, tokenizer: Tokenizer) -> tuple[Value, Value, list[str | int]]:
        """Padded ids and their mask, as `Tokens.of_padded` takes them, and their axes."""
        if isinstance(tokenizer, NgramTokenizer):
            return *self.ids_for(tokenizer), ["batch", "width"]
        portable = tokenizer.portable()
        windows = "windows" if portable.windows > 1 else 1
        return *self.windows_of(portable), ["batch", windows, "width"]

    def windows_of(self, portable: Portable) -> tuple[Value, Value]:
        return _windows(portable, *self._tokens(portable))

    def _tokens(self, portable: Portable) -> tuple[Value, Value]:
        if portable not in self._inputs:
            suffix = _suffix(len(self.tokenizer_files))
            self.tokenizer_files[file := f"tokenizer{suffix}.json"] = portable.to_json()
            names, most = (f"input_ids{suffix}", f"attention_mask{suffix}"), portable.most_tokens
            feed = Feed(*names, most, file, portable.prefixes, portable.is_swapped)
            self._add(portable, feed)
            self.differences += portable.differences
        return self._inputs[portable]

    def _add(self, key: object, feed: Feed) -> None:
        axes = "batch", f"length{_suffix(len(self.feeds))}"
        self.feeds.append(feed)
        # A spare column, so that a batch of empty texts has a width.
        ids, mask = (
            self.graph.input(n, *axes).padded((0, 0), (0, 1)) for n in [feed.ids, feed.mask]
        )
        self._inputs[key] = ids, mask > 0


def _suffix(earlier: int) -> str:
    return f"_{earlier + 1}" if earlier else ""


def _windows(portable: Portable, ids: Value, mask: Value) -> tuple[Value, Value]:
    """[batch, windows, width]. Each window has the frame around its share of the text."""
    graph, opening, frame = ids.graph, portable.opening, portable.opening + portable.closing
    room = portable.window - frame
    given = graph.maximum(mask.astype(np.int64).sum(axis=1) - frame, 0)[:, None, None]
    kept = graph.minimum(given, room * portable.windows)
    longest = graph.maximum(kept.reshape(-1).max(axis=0), 1)
    starts = graph.arange((longest + room - 1) // room)[:, None] * room
    places = graph.arange(graph.minimum(longest, room) + frame) - opening  # Within the share.
    filled = graph.minimum(kept - starts, room)

    within = starts + places
    within = graph.where(within < kept - portable.tail, within, within + given - kept)
    sources = opening + graph.where(places < filled, within, given + places - filled)
    sources = graph.where(places < 0, places + opening, sources)
    is_token = (places < filled + portable.closing) & (graph.maximum(kept, 1) > starts)
    is_real = is_token.astype(np.int64)
    flat = ids.take_along((sources * is_real).reshape(0, -1), axis=1)
    return flat.reshape(0, starts.size(0), -1) * is_real, is_token
