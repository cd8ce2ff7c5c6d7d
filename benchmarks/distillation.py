"""Students of a cloze that had 60 Amazon labels, beside the same models on the labels alone.

The unlabelled texts are 2,000 reviews of the source products. All are scored on electronics.
"""

import argparse
import csv
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import publish, race

_UNLABELLED, _TIMED_TEXTS = 2000, 100
_DATA = {
    "data.corpus": "amazon",
    "data.target": "electronics",
    "data.test_split_only": True,
    "data.validation_fraction": 0.2,
    "data.train_size": 60,
    "data.validation_size": 60,
}
_WORDS = "positive:great|good|excellent,negative:terrible|bad|awful"
_STUDENTS: dict[str, tuple[dict[str, Any], dict[str, Any]]] = {  # And what suits 60 rows alone.
    "ngrams": ({"encoder.name": "ngrams", "ngrams.training": "svm"}, {}),
    "minilm": (
        {"encoder.max_length": 96, "encoder.tail_length": 48, "train.epochs": 1},
        {"train.epochs": 10},
    ),
}


def _trained(scratch: Path, students: list[str]) -> tuple[dict[str, float], list[str]]:
    import mscl_jax
    from mscl_jax.config.loading import configure
    from mscl_jax.core.process import configure_process
    from mscl_jax.data.splits import make_splits
    from mscl_jax.reading.loading import load_examples

    configure_process()

    def accuracy(name: str, config: str, settings: dict[str, Any]) -> float:
        model = mscl_jax.fit(config, settings=_DATA | settings, workdir=scratch / name)
        return model.results["targets"]["electronics"]["accuracy"]

    scores = {"teacher": accuracy("teacher", "few_shot", {"cloze.words": _WORDS})}
    data = configure("distil", _DATA | {"data.train_size": 0}).data
    splits = make_splits(load_examples(data), data)
    with (scratch / "unlabelled.csv").open("w", newline="") as file:
        texts = np.random.default_rng(0).permutation(splits.train.texts)[:_UNLABELLED]
        csv.writer(file).writerows([text] for text in ["text", *texts])
    taught = {"distil.teacher": str(scratch / "teacher"), "distil.unlabelled": file.name}
    for name in students:
        settings, alone = _STUDENTS[name]
        scores[f"{name}_alone"] = accuracy(f"{name}_alone", "distil", settings | alone)
        scores[name] = accuracy(name, "distil", settings | taught)
    return scores, list(splits.targets.texts[:: len(splits.targets) // _TIMED_TEXTS])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scratch", type=Path, default=Path("runs/distillation"))
    parser.add_argument("--students", nargs="+", choices=_STUDENTS, default=list(_STUDENTS))
    parser.add_argument("--train-only", action="store_true", help="a rerun then only times them")
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    scores, texts = _trained(options.scratch, options.students)
    if options.train_only:
        return print(scores)
    names = ["teacher", *options.students]
    times = race({n: ("benchmarks.prediction.Ours", options.scratch / n, texts) for n in names}, 1)
    record: dict[str, Any] = {"teacher": {"accuracy": scores["teacher"], **times["teacher"]}}
    for name in options.students:
        alone = scores[f"{name}_alone"]
        record[name] = {
            "accuracy": scores[name],
            "accuracy_on_labels_alone": alone,
            "share_of_lead_kept": round((scores[name] - alone) / (scores["teacher"] - alone), 3),
            "share_of_teachers_time": round(
                times[name]["mean_seconds"] / times["teacher"]["mean_seconds"], 4
            ),
        }
    publish(record, options.output)


if __name__ == "__main__":
    main()
