"""Within a graph: sets each text beside the sentences on its shortlist, as the judge's pairs."""

import dataclasses

import numpy as np

from mscl_jax.data.texts import Pair
from mscl_jax.data.tokenizers import VocabularyTokenizer
from mscl_jax.export.graph_inputs import GraphInputs
from mscl_jax.lowering.graph import Value
from mscl_jax.models.shortlisted import Shortlisted


def listed_pairs(model: Shortlisted, listed: Value, inputs: GraphInputs) -> tuple[Value, Value]:
    """Ids and their mask, [texts * size, 1, width]. A sentence is never so long that it is cut."""
    graph, tokenizer = inputs.graph, model.judge.tokenizer
    assert isinstance(tokenizer, VocabularyTokenizer)
    # A text comes in a single text's frame, and is tokenized as one side of a pair is.
    frame, as_side = VocabularyTokenizer.portable(tokenizer), tokenizer.portable().backend
    ids, mask = inputs.windows_of(dataclasses.replace(frame, backend=as_side))

    rows = tokenizer.encode(Pair("", sentence) for sentence in model.sentences).rows()
    sizes = np.array([len(row) - frame.opening for row in rows])
    longest = int(sizes.max())
    endings = np.concatenate([np.resize(row[frame.opening :], longest) for row in rows])

    added = graph.constant(sizes).take(listed)[:, :, None]
    given = mask.astype(np.int64).sum(axis=2, keepdims=True) - frame.closing
    kept = graph.minimum(given, tokenizer.max_length - added)
    places = graph.arange(width := (kept + added).reshape(-1).max(axis=0))
    within = graph.minimum(graph.maximum(places - kept, 0), longest - 1)
    ending = graph.constant(endings, np.int64).take(listed[:, :, None] * longest + within)
    text = ids.take(graph.minimum(places, ids.size(2) - 1), axis=2)
    is_token = places < kept + added
    pairs = graph.where(places < kept, text, ending) * is_token.astype(np.int64)
    return pairs.reshape(-1, 1, width), is_token.reshape(-1, 1, width)
