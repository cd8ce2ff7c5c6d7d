"""Prediction from raw texts: DistilBERT beside PyTorch, and languages beside langid.py and CLD2.

Tokenizing is timed too. A network's weights are untrained, which changes no timing.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.harness import publish, race

_BATCH_SIZE = 32


class Contender:
    """Predicts the same texts at every step."""

    def warm_up(self) -> int:
        self.step(0)
        return 1

    def step(self, index: int) -> None:
        raise NotImplementedError

    def peak_device_bytes(self) -> int:
        return 0


class Ours(Contender):
    def __init__(self, folder: Path, texts: list[str]) -> None:
        import mscl_jax

        self.model, self.texts = mscl_jax.load(folder), texts

    def step(self, index: int) -> None:
        self.model.predict_proba(self.texts)


class PyTorch(Contender):
    def __init__(self, name: str, texts: list[str], max_length: int, is_sorted: bool) -> None:
        import transformers

        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name)
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()
        self.texts, self.max_length, self.is_sorted = texts, max_length, is_sorted

    def warm_up(self) -> int:
        self._predict(self.texts[:_BATCH_SIZE])
        return 0

    def step(self, index: int) -> None:
        self._predict(self.texts)

    def _predict(self, texts: list[str]) -> None:
        import torch

        ids = self.tokenizer(texts, truncation=True, max_length=self.max_length)["input_ids"]
        ids = sorted(ids, key=len) if self.is_sorted else ids
        with torch.inference_mode():
            for start in range(0, len(ids), _BATCH_SIZE):
                batch = {"input_ids": ids[start : start + _BATCH_SIZE]}
                self.model(**self.tokenizer.pad(batch, return_tensors="pt")).logits.softmax(1)


class OursSingly(Ours):
    """A step is one text."""

    def step(self, index: int) -> None:
        self.model.predict_proba([self.texts[index]])


class PyTorchSingly(PyTorch):
    def step(self, index: int) -> None:
        self._predict([self.texts[index]])


class LanguageIdentifier(Contender):
    def __init__(self, name: str, texts: list[str], languages: list[str]) -> None:
        from benchmarks.langid_peers import classifiers

        self.classify, self.texts = classifiers(languages)[name], texts

    def step(self, index: int) -> None:
        for text in self.texts:
            self.classify(text)


def _compare(config_name: str, count: int, rounds: int, folder: Path) -> dict[str, Any]:
    # Each contender's process imports this module, and must not load another's framework.
    import mscl_jax
    from benchmarks.jax_contender import make_trainer
    from mscl_jax.commands.flags import parse_config
    from mscl_jax.data.splits import make_splits
    from mscl_jax.reading.loading import load_examples

    is_languages = config_name.startswith("langid")
    overrides = ["--config.data.target=udhr"] * is_languages
    config = parse_config(config_name, overrides)
    splits = make_splits(load_examples(config.data), config.data)
    if config.encoder.name == "ngrams":
        mscl_jax.fit(config).save(folder)
    else:
        trainer = make_trainer(config_name, overrides)
        trainer.bundle(trainer.initial_state().params["model"]).save(folder)

    texts = list(splits.targets.texts[:: max(len(splits.targets) // count, 1)][:count])
    contenders: dict[str, tuple[Any, ...]] = {
        "mscl_jax": ("benchmarks.prediction.Ours", folder, texts)
    }
    if is_languages:
        for name in ["py3langid", "pycld2"]:
            contenders[name] = (
                "benchmarks.prediction.LanguageIdentifier",
                name,
                texts,
                splits.task.labels,
            )
    else:
        peer = (
            "benchmarks.prediction.PyTorch",
            config.encoder.name,
            texts,
            config.encoder.max_length,
        )
        contenders |= {"pytorch_sorted": (*peer, True), "pytorch_unsorted": (*peer, False)}
    results = race(contenders, rounds)
    for result in results.values():
        result["texts_per_second"] = round(len(texts) / result["mean_seconds"], 1)
        result["our_speed_ratio"] = round(
            result["mean_seconds"] / results["mscl_jax"]["mean_seconds"], 3
        )
    return {"config": config_name, "texts": len(texts), **results}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", choices=["cd", "langid", "langid_ngrams"], default="cd")
    parser.add_argument("--texts", type=int, default=400)
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--output", type=Path)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        record = _compare(options.config, options.texts, options.rounds, Path(folder, "model"))
    publish(record, options.output)


if __name__ == "__main__":
    main()
