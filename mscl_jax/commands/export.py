"""Write a trained model as an ONNX graph, or as a folder that PyTorch's transformers loads."""

import argparse
import filecmp
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np

from mscl_jax.commands.model_flags import (
    add_input_flags,
    add_operating_flags,
    at_operating_point,
    read_input,
)
from mscl_jax.commands.runner import suggest_predicting
from mscl_jax.core.errors import RunError, UserError, require
from mscl_jax.core.files import filling, require_vacant
from mscl_jax.core.hardware import Precision
from mscl_jax.core.storage import locate
from mscl_jax.data.examples import Examples
from mscl_jax.data.probes import probe_texts
from mscl_jax.data.texts import Text
from mscl_jax.export import huggingface, onnx
from mscl_jax.models.bundle import Bundle
from mscl_jax.models.exported import OnnxModel
from mscl_jax.models.feeds import GRAPH
from mscl_jax.models.loading import load_model, ready
from mscl_jax.models.stored import DESCRIPTION, StoredModel
from mscl_jax.reading.partly_labelled import is_labelled

_WHOLE = "--format=onnx takes the whole model."
_MOST_ROUNDING_GAP = 0.05  # In a probability, on average over texts.


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl export", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, help="a run's model/ folder, local or gs://")
    add("--format", choices=["onnx", "huggingface"], default="onnx", help="(onnx)")
    add("--output", required=True, help="a new or empty folder")
    add("--quantize", choices=["int8"], help="for ONNX: a smaller and faster model")
    add("--encoder-only", action="store_true", help="for Hugging Face: leave out the classifier")
    add(
        "--with-sources",
        action="store_true",
        help="keep the domains' names, and the hashes of the training words and texts",
    )
    add_input_flags(parser, ["text", "pair", "label"], "a table to compare 8 bits with float on")
    add_operating_flags(parser)
    options = parser.parse_args(arguments)
    output, is_onnx = Path(options.output).expanduser().resolve(), options.format == "onnx"
    require("://" not in options.output, "--output must be a local folder.")
    require(is_onnx or not options.quantize, "--quantize needs --format=onnx.")
    require(not (is_onnx and options.encoder_only), "--encoder-only needs --format=huggingface.")
    require(is_onnx or not options.input, "--input needs --format=onnx.")
    require(is_onnx or options.min_precision is None, "--min-precision needs --format=onnx.")
    require_vacant(output)
    # An accelerator's float32 is rounded, and could not vouch for the export to 1e-4.
    jax.config.update("jax_platforms", "cpu")
    model = at_operating_point(load_model(locate(options.model)), options)
    (_to_onnx if is_onnx else _to_huggingface)(model, output, options)


def _to_huggingface(bundle: StoredModel, output: Path, options: argparse.Namespace) -> None:
    if not isinstance(bundle, Bundle):
        raise UserError(
            f"transformers needs one neural network, not the kind {bundle.kind!r}. {_WHOLE}"
        )
    require(
        bundle.task.is_multi_label or not bundle.task.thresholds,
        f"transformers has no place for this model's least precision. {_WHOLE}",
    )
    obstacle = huggingface.head_obstacle(bundle.model)
    require(bundle.model.encoder_spec.is_pretrained, f"{obstacle}. {_WHOLE}")
    with_head = not options.encoder_only
    require(
        not (with_head and obstacle),
        f"The classifier cannot be exported: {obstacle}. {_WHOLE} --encoder-only writes the "
        "fine-tuned encoder alone.",
    )
    with filling(output, last="config.json") as scratch:
        huggingface.write_folder(bundle, scratch, with_head, options.with_sources)
    if with_head:
        print(f"Wrote the classifier to {output}, for AutoModelForSequenceClassification.")
    else:
        print(f"Wrote the fine-tuned encoder alone to {output}, for AutoModel.")
    for note in huggingface.differences(bundle, with_head)[not with_head :]:
        print(note)
    print("Its README.md has the lines that serve it.")


def _to_onnx(model: StoredModel, output: Path, options: argparse.Namespace) -> None:
    require(
        options.quantize or model.is_fitted_in_int8 or not options.input,
        "--input is for --quantize=int8.",
    )
    table = read_input(options, model).examples if options.input else None
    output.parent.mkdir(parents=True, exist_ok=True)
    with filling(output, last=DESCRIPTION) as scratch, tempfile.TemporaryDirectory() as parts:
        exported = onnx.converted(model, Path(parts, "float"))
        probes = probe_texts(bool(model.pair_columns))
        gap = onnx.checked_gap(exported, ready(model, Precision.FLOAT32), probes)
        stage = "before rounding, " if options.quantize else ""
        print(f"Checked: {stage}its probabilities are the model's to within {gap:.0e}.")
        if options.quantize:
            rounded = onnx.converted(model, Path(parts, "int8"), is_quantized=True)
            if filecmp.cmp(rounded.folder / GRAPH, exported.folder / GRAPH, shallow=False):
                print("--quantize changes nothing in this model, so the export is the plain one.")
            else:
                if not _compare(rounded, exported, table, probes) <= _MOST_ROUNDING_GAP:
                    raise RunError(
                        "8 bits change this model's answers too much. Export it without --quantize."
                    )
                exported = rounded
        elif model.is_fitted_in_int8:
            print("Its scores are from reading in 8 bits, and this export reads in float32.")
            _compare(ready(model), exported, table, probes)
        (exported if options.with_sources else exported.without_sources()).save(scratch)
    for note in exported.notes[len(model.limits()) :]:
        print(note)
    print(f"Wrote the whole classifier to {output}")
    print("Its README.md has the lines that serve it with ONNX Runtime alone.")
    suggest_predicting(options.output)


def _compare(
    rounded: StoredModel, exact: OnnxModel, table: Examples | None, probes: Sequence[Text]
) -> float:
    """Prints how their answers differ, and returns the mean gap in a probability."""
    task, texts = exact.task, probes if table is None else table.texts
    both = [model.predict(texts).log_probabilities for model in (rounded, exact)]
    same = np.mean(
        [a == b for a, b in zip(*(task.decide(answers)[0] for answers in both), strict=True)]
    )
    gaps = abs(np.subtract(*np.exp(both))).max(axis=1)
    print(f"int8 agrees with the float model on {same:.1%} of {len(texts)} texts.")
    print(
        f"Its probabilities differ by {gaps.mean():.3f} on average, and {gaps.max():.3f} at most."
    )
    if table is None:
        print("Those are built-in texts. Give --input=TABLE to compare on your own.")
    elif (rows := is_labelled(table)).any():
        ours, theirs = (task.score(table.labels[rows], each[rows])["accuracy"] for each in both)
        print(f"Its accuracy is {ours:.1%}, and the float model's {theirs:.1%}.")
    return float(gaps.mean())
