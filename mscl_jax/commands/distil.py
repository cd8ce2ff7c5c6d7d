"""Teach a small, fast model the answers of a large one or of an ensemble. Rerun to resume."""

import argparse

from mscl_jax.commands import train


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="mscl distil",
        description=__doc__,
        epilog="It also takes the flags of mscl train, such as --workdir and --config.FIELD=VALUE.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--model", required=True, help="the teacher: any model/ folder or ONNX export")
    add("--input", required=True, help="the labelled texts: a table, a folder or a glob")
    add("--unlabelled", default="", help="a table of more texts; the more, the better the student")
    add("--student", help="ngrams, or an encoder's name (sentence-transformers/all-MiniLM-L6-v2)")
    options, others = parser.parse_known_args(arguments)

    settings = {"distil.teacher": options.model, "distil.unlabelled": options.unlabelled}
    settings |= {"data.path": options.input}
    if options.student:
        settings["encoder.name"] = options.student
    if options.student == "ngrams":
        settings["ngrams.training"] = "svm"
    if options.student in {"byte_cnn", "word_cnn"}:
        settings |= {"encoder.pooling": "first", "train.learning_rate": 1e-3}
    train.main(["--config=distil", *(f"--config.{k}={v}" for k, v in settings.items()), *others])
