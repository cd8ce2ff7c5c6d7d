"""Any model as one ONNX graph, from token ids to calibrated probabilities."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mscl_jax.core.errors import RunError
from mscl_jax.data.probes import probe_texts
from mscl_jax.data.texts import Text
from mscl_jax.export.graph_inputs import GraphInputs
from mscl_jax.export.model_graphs import graph_of
from mscl_jax.lowering.graph import Graph, Value
from mscl_jax.lowering.rounding import GaugedGraph, RoundedGraph
from mscl_jax.models.exported import OnnxModel
from mscl_jax.models.feeds import GRAPH
from mscl_jax.models.stored import StoredModel

TOLERANCE = 1e-4


def converted(model: StoredModel, folder: Path, is_quantized: bool = False) -> OnnxModel:
    """Writes the graph and its tokenizers to a new `folder`. Saving the result adds the rest."""
    inputs = GraphInputs(RoundedGraph(_input_peaks(model)) if is_quantized else Graph())
    return _written(model, folder, inputs, *graph_of(model, inputs), is_quantized)


def _input_peaks(model: StoredModel) -> np.ndarray:
    """The channels that stand out do so for any text, so the built-in ones find them."""
    inputs = GraphInputs(graph := GaugedGraph())
    answers, _ = graph_of(model, inputs)
    peaks = graph.peaks()[None].broadcast_to(answers.size(0), 1)
    with tempfile.TemporaryDirectory() as scratch:
        gauge = _written(model, Path(scratch, "gauge"), inputs, answers, peaks)
        return gauge.predict(probe_texts(bool(model.pair_columns))).features.max(axis=0)


def _written(
    model: StoredModel,
    folder: Path,
    inputs: GraphInputs,
    log_probabilities: Value,
    features: Value,
    is_quantized: bool = False,
) -> OnnxModel:
    graph = inputs.graph
    graph.output("probabilities", graph.exp(log_probabilities), "batch", len(model.task.labels))
    graph.output("features", features, "batch", "features")

    folder.mkdir()
    graph.save(folder / GRAPH)
    for name, content in inputs.tokenizer_files.items():
        (folder / name).write_text(content, encoding="utf-8")
    return OnnxModel(
        model.task,
        folder,
        tuple(inputs.feeds),
        (*model.limits(), *_differences(inputs, is_quantized)),
        is_quantized,
        inputs.reads_whole_batches,
        pair_columns=model.pair_columns,
        text_column=model.text_column,
        reading=model.reading,
        profile=model.profile,
        set_cuts=model.set_cuts,
        held_out=model.held_out,
        known_words=model.known_words,
        novelty=model.novelty,
        training_record=model.training_record,
        evidence=model.evidence,
    )


def _differences(inputs: GraphInputs, is_quantized: bool) -> list[str]:
    notes = list(inputs.differences)
    if any(any(feed.prefixes) for feed in inputs.feeds):
        notes.append("Its tokenizer needs a space before a text, which README.md's code adds.")
    if any(feed.is_swapped for feed in inputs.feeds):
        notes.append("Its tokenizer takes a pair's second text first, as in README.md's code.")
    if inputs.reads_whole_batches:
        notes.append("It picks one private encoder for each batch, and not for a whole file.")
    if is_quantized:
        notes.append(
            "It computes in 8 bits, and any scores in README.md are from before its export."
        )
    return notes


def checked_gap(exported: OnnxModel, model: StoredModel, texts: Sequence[Text]) -> float:
    """The largest difference between their probabilities. `model` is ready, in float32."""
    theirs, ours = (np.exp(either.predict(texts).log_probabilities) for either in (exported, model))
    if not (gap := float(abs(theirs - ours).max())) <= TOLERANCE:
        raise RunError(
            f"The export's probabilities differ from the model's by {gap:.2g}, so it was not "
            "written. Ship the model/ folder itself, and report this as a bug."
        )
    return gap
