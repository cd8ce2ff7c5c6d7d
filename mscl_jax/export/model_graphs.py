"""Each kind of model as part of a graph, which gives what its `predict` does."""

import functools

import jax
import numpy as np

from mscl_jax.core.errors import UserError
from mscl_jax.export.graph_inputs import GraphInputs
from mscl_jax.export.shortlist_graph import listed_pairs
from mscl_jax.lowering.graph import Value
from mscl_jax.lowering.tracing import lower
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.corrected import Corrected
from mscl_jax.models.ensemble import Ensemble
from mscl_jax.models.linear import IDF, LEVELS, LinearModel
from mscl_jax.models.shortlisted import Shortlisted
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.config import DomainChoice


@functools.singledispatch
def graph_of(model: StoredModel, inputs: GraphInputs) -> tuple[Value, Value]:
    """Its calibrated log-probabilities, and its features."""
    raise UserError("This model is an export already. Give the model that it was made from.")


@graph_of.register
def _network(bundle: Bundle, inputs: GraphInputs) -> tuple[Value, Value]:
    is_per_set = bundle.model.config.domain_choice == DomainChoice.PER_SET
    inputs.reads_whole_batches |= is_per_set and bundle.model.has_candidates
    return _forward(bundle, *inputs.windows_for(bundle.tokenizer))


def _forward(bundle: Bundle, ids: Value, mask: Value, axes: list[str | int]) -> tuple[Value, Value]:
    params = jax.device_get(bundle.params)
    roundable = bundle.model.roundable(params)
    answers, features = lower(bundle.forward, params, roundable, [ids, mask], axes)
    return answers, features


@graph_of.register
def _shortlisted(model: Shortlisted, inputs: GraphInputs) -> tuple[Value, Value]:
    _, features = graph_of(model.sorter, inputs)
    listed = inputs.graph.largest_places(cosines := model.cosines(features), model.size)
    verdicts, _ = _forward(model.judge, *listed_pairs(model, listed, inputs), ["batch", 1, "width"])
    return model.joined(cosines, listed, verdicts), features


@graph_of.register
def _ensemble(model: Ensemble, inputs: GraphInputs) -> tuple[Value, Value]:
    answers, features = zip(*(graph_of(member, inputs) for member in model.members), strict=True)
    return model.joined(answers), inputs.graph.concatenate(features, axis=1)


@graph_of.register
def _corrected(model: Corrected, inputs: GraphInputs) -> tuple[Value, Value]:
    (answers, features), (_, by_words) = (graph_of(part, inputs) for part in model.parts)
    return model.joined(answers, features, by_words), features


@graph_of.register
def _linear(model: LinearModel, inputs: GraphInputs) -> tuple[Value, Value]:
    graph, arrays, buckets = inputs.graph, model.arrays, model.tokenizer.buckets
    ids, mask = inputs.ids_for(model.tokenizer)
    keys = graph.arange(count := ids.size(0))[:, None] * buckets + ids
    # One more key, of a row that is dropped, since `Unique` cannot take an empty list.
    listed = graph.concatenate(
        [graph.op("Compress", keys, mask.reshape(-1)), (count * buckets)[None]]
    )
    keys, counts = graph.unique_counts(listed)
    rows, columns = keys // buckets, keys % buckets

    def looked_up(name: str) -> Value:
        return graph.constant(arrays[name]).take(columns).astype(np.float32)

    def summed(values: Value, size: int) -> Value:
        return graph.segment_sum(values, rows, count + 1, size)[:-1]

    weights = looked_up("levels") * (looked_up("spread") / LEVELS) + looked_up("least")
    if IDF in arrays:
        values = ((1 + graph.log(counts.astype(np.float32))) * looked_up(IDF))[:, None]
        parts = 2 * rows + (columns >= model.tokenizer.first_word_id).astype(np.int64)
        lengths = graph.sqrt(graph.segment_sum(values * values, parts, 2 * count + 2, 1))
        values /= graph.maximum(lengths, 1e-12).take(parts)
        logits = summed(values * weights, len(model.task.labels)) + arrays["bias"]
    else:
        distinct = summed((counts > 0).astype(np.float32)[:, None], 1)
        logits = summed(weights, len(model.task.labels)) + arrays["bias"]
        logits /= graph.sqrt(graph.maximum(distinct, 1))
    return model.calibrated(model.task.log_probabilities(logits)), logits
