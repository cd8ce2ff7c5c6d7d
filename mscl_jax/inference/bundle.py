"""The `model/` folder: a whole, movable model with no pickle in it."""

import dataclasses
import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util

from mscl_jax.architectures import ARCHITECTURES, Architecture
from mscl_jax.architectures.config import Head, ModelConfig
from mscl_jax.data.tokenizers import TOKENIZERS, Tokenizer
from mscl_jax.devices import data_mesh, put, replicated
from mscl_jax.encoders.loading import ENCODER_SPECS
from mscl_jax.errors import UserError, require
from mscl_jax.files import read_json, replacing, write_json
from mscl_jax.inference.calibration import rescale
from mscl_jax.inference.domain_choice import least_entropy
from mscl_jax.inference.predictor import predict
from mscl_jax.storage import Place, local_copy
from mscl_jax.types import Prediction, PyTree, TaskSpec, Tokens

FORMAT_VERSION = 2  # A reader of version 1 would take the released head for the paper's.
DESCRIPTION, _WEIGHTS = "model.json", "model.safetensors"


@dataclasses.dataclass(frozen=True)
class Bundle:
    model: Architecture
    params: PyTree
    tokenizer: Tokenizer
    positive_label: str | None
    temperature: float = 1.0

    def __reduce__(self) -> tuple[Any, ...]:
        """For scikit-learn's worker processes. A copied array would forget its mesh."""
        fields = [getattr(self, field.name) for field in dataclasses.fields(self)]
        return _on_devices, (fields[0], jax.device_get(self.params), *fields[2:])

    def with_labels(self, labels: tuple[str, ...]) -> "Bundle":
        """The same model, with its classes renamed in order."""
        task = self.model.task
        positive = self.positive_label and labels[task.labels.index(self.positive_label)]
        model = self.model.clone(task=dataclasses.replace(task, labels=labels))
        return dataclasses.replace(self, model=model, positive_label=positive)

    def candidates(self, texts: Iterable[str]) -> np.ndarray:
        """Log-probabilities [candidates, texts, classes], classes as in `model.task.labels`."""
        return np.asarray(self.run(texts).logits)

    def embed(self, texts: Iterable[str]) -> np.ndarray:
        """z, or the shared vector: [texts, features]."""
        return np.asarray(self.run(texts).features)

    def run(self, texts: Iterable[str]) -> Prediction:
        """The candidates, before calibration, and the features."""
        encoded = self.tokenizer.encode(texts)
        return predict(self.model, self.params, encoded, self.tokenizer.max_length)

    def log_probabilities(self, texts: Iterable[str]) -> np.ndarray:
        return self.decide(self.candidates(texts))

    def decide(self, candidates: np.ndarray) -> np.ndarray:
        """Calibrated log-probabilities: [texts, classes]."""
        return rescale(least_entropy(candidates, self.model.config.domain_choice), self.temperature)

    def save(self, folder: Path) -> None:
        model, spec = self.model, self.model.encoder_spec
        shape = {name: value for name, value in vars(spec).items() if name != "compute"}
        description = {
            "labels": model.task.labels,
            "positive_label": self.positive_label,
            "temperature": self.temperature,
            "source_domains": model.task.domains,
            "architecture": {"kind": model.kind, **dataclasses.asdict(model.config)},
            "encoder": {"kind": spec.kind, **shape},
            "tokenizer": {"kind": self.tokenizer.kind, **self.tokenizer.settings()},
        }
        weights = traverse_util.flatten_dict(self.params, sep="/")
        version = FORMAT_VERSION if model.config.head == Head.RELEASED else 1
        with replacing(folder) as scratch:
            scratch.mkdir()
            write_json(scratch / DESCRIPTION, description, version)
            save_weights(weights, scratch / _WEIGHTS)
            self.tokenizer.save(scratch)

    @classmethod
    def load(cls, place: Place) -> "Bundle":
        """Opens a bundle, or the bundle of a finished run."""
        if (place / "model" / DESCRIPTION).exists():
            place /= "model"
        require(
            (place / DESCRIPTION).exists(),
            f"{place} has no {DESCRIPTION}. Give the model/ folder of a finished run.",
        )
        folder = local_copy(place)
        description = read_json(folder / DESCRIPTION, FORMAT_VERSION)
        try:
            model = _build_model(description)
            settings = description["tokenizer"]
            tokenizer = TOKENIZERS[settings.pop("kind")].load(folder, **settings)
            extras = description["positive_label"], float(description["temperature"])
            weights = safetensors.numpy.load_file(folder / _WEIGHTS)
        except (
            FileNotFoundError,
            KeyError,
            TypeError,
            ValueError,
            safetensors.SafetensorError,
        ) as error:
            raise UserError(
                f"{folder} is incomplete or damaged ({error!r}). Copy it again."
            ) from error
        params = traverse_util.unflatten_dict(weights, sep="/")
        init = functools.partial(model.init, method="predict")
        expected = jax.eval_shape(init, jax.random.key(0), Tokens.placeholder())["params"]
        require(
            jax.tree.map(np.shape, params) == jax.tree.map(np.shape, expected),
            f"{folder / _WEIGHTS} does not fit {DESCRIPTION}. Copy the whole folder again.",
        )
        return _on_devices(model, params, tokenizer, *extras)


def _on_devices(model: Architecture, params: PyTree, *rest: Any) -> Bundle:
    return Bundle(model, put(params, replicated(data_mesh())), *rest)


def _build_model(description: dict[str, Any]) -> Architecture:
    encoder, architecture = dict(description["encoder"]), dict(description["architecture"])
    spec = ENCODER_SPECS[encoder.pop("kind")](**encoder)
    task = TaskSpec(tuple(description["labels"]), tuple(description["source_domains"]))
    return ARCHITECTURES[architecture.pop("kind")](spec, task, ModelConfig(**architecture))


def save_weights(
    weights: dict[str, Any], path: Path, metadata: dict[str, str] | None = None
) -> None:
    path.touch()
    mode = path.stat().st_mode
    safetensors.numpy.save_file(
        {k: np.ascontiguousarray(v) for k, v in weights.items()}, path, metadata
    )
    path.chmod(mode)  # safetensors makes its file private, which would lock out a serving account.
