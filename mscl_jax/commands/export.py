"""Write a trained model as an ONNX graph, or as a folder that PyTorch's transformers loads."""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from mscl_jax.commands.model_flags import add_input_flags, table_options
from mscl_jax.commands.runner import suggest_predicting
from mscl_jax.data.examples import Examples
from mscl_jax.data.labelled import ONLY_DOMAIN, labelled_examples
from mscl_jax.data.tables.reading import open_table
from mscl_jax.encoders.pretrained import TransformerSpec
from mscl_jax.errors import UserError, require
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.exported import OnnxModel
from mscl_jax.inference.exporters import huggingface, onnx
from mscl_jax.inference.loading import load_model, ready
from mscl_jax.inference.stored import DESCRIPTION, StoredModel
from mscl_jax.runtime.files import filling, require_vacant
from mscl_jax.runtime.hardware import Precision, check_gpu_libraries
from mscl_jax.runtime.storage import locate

_WHOLE = "--format=onnx takes the whole model."


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl export", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", required=True, help="a run's model/ folder, local or gs://")
    add("--format", choices=["huggingface", "onnx"], default="huggingface")
    add("--output", required=True, help="a new or empty folder")
    add("--quantize", choices=["int8"], help="for ONNX: a smaller and faster model")
    add_input_flags(parser, ["text", "pair", "label"], "with --quantize: a table to compare on")
    options = parser.parse_args(arguments)

    output = Path(options.output).expanduser().resolve()
    require("://" not in options.output, "--output must be a local folder.")
    require(options.format == "onnx" or not options.quantize, "--quantize needs --format=onnx.")
    require(options.quantize or not options.input, "--input is for --quantize=int8.")
    require_vacant(output)
    model = load_model(locate(options.model))
    if options.format == "onnx":
        _to_onnx(model, output, options)
    else:
        _to_huggingface(model, output)


def _to_huggingface(bundle: StoredModel, output: Path) -> None:
    if not isinstance(bundle, Bundle):
        raise UserError(
            f"transformers needs one neural network, not the kind {bundle.kind!r}. {_WHOLE}"
        )
    obstacle, spec = huggingface.head_obstacle(bundle.model), bundle.model.encoder_spec
    if not isinstance(spec, TransformerSpec):
        raise UserError(f"{obstacle}. {_WHOLE}")
    with filling(output, last="config.json") as scratch:
        huggingface.write_folder(bundle, spec, scratch, with_head=not obstacle)
    if obstacle:
        print(f"Wrote the fine-tuned encoder alone to {output}, for AutoModel.")
        print(f"The classifier cannot be exported: {obstacle}. {_WHOLE}")
    else:
        print(f"Wrote the classifier to {output}, for AutoModelForSequenceClassification.")
    for note in huggingface.differences(bundle, not obstacle)[bool(obstacle) :]:
        print(note)
    print("Its README.md has the lines that serve it.")


def _to_onnx(model: StoredModel, output: Path, options: argparse.Namespace) -> None:
    check_gpu_libraries()
    table = _read_table(options, model) if options.input else None
    output.parent.mkdir(parents=True, exist_ok=True)
    with filling(output, last=DESCRIPTION) as scratch, tempfile.TemporaryDirectory() as parts:
        exported = onnx.converted(model, Path(parts, "float"))
        probes = onnx.probe_texts(bool(model.pair_columns))
        gap = onnx.checked_gap(exported, ready(model, Precision.FLOAT32), probes)
        stage = "before rounding, " * bool(options.quantize)
        print(f"Checked: {stage}its probabilities are the model's to within {gap:.0e}.")
        if options.quantize:
            exact, exported = exported, onnx.converted(model, Path(parts, "int8"), True)
            _compare(exported, exact, table, probes)
        exported.save(scratch)
    for note in exported.notes[len(model.limits()) :]:
        print(note)
    print(f"Wrote the whole classifier to {output}")
    print("Its README.md has the lines that serve it with ONNX Runtime alone.")
    suggest_predicting(options.output)


def _read_table(options: argparse.Namespace, model: StoredModel) -> Examples:
    """With its labels, if it has a column of them."""
    with open_table(options.input, settings := table_options(options, model)) as table:
        has_labels = table.find("label") is not None
        settings.label_column = settings.label_column if has_labels else "none"
        examples = labelled_examples(
            [(table, ONLY_DOMAIN, "")], True, options.label_map, model.task.labels
        )
    require(len(examples) > 0, f"{table.name} has no rows.")
    return examples


def _compare(
    rounded: OnnxModel, exact: OnnxModel, table: Examples | None, probes: list[str]
) -> None:
    task, texts = exact.task, probes if table is None else table.texts
    both = [model.predict(texts).log_probabilities for model in (rounded, exact)]
    same = np.mean([a == b for a, b in zip(*(task.decide(own)[0] for own in both), strict=True)])
    gaps = abs(np.subtract(*np.exp(both))).max(axis=1)
    print(f"int8 agrees with the float model on {same:.1%} of {len(texts)} texts.")
    print(
        f"Its probabilities differ by {gaps.mean():.3f} on average, and {gaps.max():.3f} at most."
    )
    if table is None:
        print("Those are built-in texts. Give --input=TABLE to compare on your own.")
    elif any(table.labels):
        ours, theirs = (task.score(table.labels, own)["accuracy"] for own in both)
        print(f"Its accuracy is {ours:.1%}, and the float model's {theirs:.1%}.")
