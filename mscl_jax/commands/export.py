"""Write a trained model as a folder that PyTorch's transformers loads."""

import argparse
from pathlib import Path

from mscl_jax.encoders.pretrained import TransformerSpec
from mscl_jax.errors import UserError, require
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.exporters.huggingface import head_obstacle, write_folder
from mscl_jax.runtime.files import filling, require_vacant
from mscl_jax.runtime.storage import locate


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="mscl export", description=__doc__, allow_abbrev=False)
    parser.add_argument("--model", required=True, help="a run's model/ folder, local or gs://")
    parser.add_argument("--format", choices=["huggingface"], default="huggingface")
    parser.add_argument("--output", required=True, help="a new or empty folder")
    options = parser.parse_args(arguments)

    output = Path(options.output).expanduser().resolve()
    require("://" not in options.output, "--output must be a local folder.")
    require_vacant(output)
    bundle = Bundle.load(locate(options.model))
    spec = bundle.model.encoder_spec
    if not isinstance(spec, TransformerSpec):
        raise UserError(
            f"transformers has no {spec.kind} like this one. Ship the model/ folder itself."
        )

    obstacle = head_obstacle(bundle, spec)
    with filling(output, last="config.json") as scratch:
        write_folder(bundle, spec, scratch, with_head=not obstacle)
    if obstacle:
        print(f"Wrote the fine-tuned encoder alone to {output}, for AutoModel.")
        print(f"The classifier cannot be exported: {obstacle}.")
    else:
        print(f"Wrote the classifier to {output}, for AutoModelForSequenceClassification.")
    if bundle.task.is_multi_label and not obstacle:
        print("A label applies where its logit's sigmoid reaches its threshold in config.json.")
    if (template := bundle.tokenizer.settings().get("template", "{text}")) != "{text}":
        print(f"This model saw each text within {template!r}, which its tokenizer does not add.")
    if bundle.tokenizer.tail_length:
        print("Its tokenizer keeps only the start of a long text, and this model saw the end too.")
