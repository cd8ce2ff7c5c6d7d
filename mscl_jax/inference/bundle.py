"""The `model/` folder: a whole, movable model with no pickle in it."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors.numpy
from flax import traverse_util
from jax.sharding import Mesh

from mscl_jax.architectures import ARCHITECTURES, Architecture
from mscl_jax.architectures.config import DomainChoice, Head, ModelConfig
from mscl_jax.data.tokenizers import TOKENIZERS, Tokenizer
from mscl_jax.encoders.base import spec_from_json
from mscl_jax.encoders.compute import Compute
from mscl_jax.errors import Damaged, UserError, require
from mscl_jax.inference.domain_choice import least_entropy
from mscl_jax.inference.forward_pass import run_model
from mscl_jax.inference.predictor import Predicted
from mscl_jax.runtime.devices import put, replicated
from mscl_jax.runtime.files import read_json, replacing, write_json
from mscl_jax.runtime.hardware import Chip, Precision
from mscl_jax.runtime.storage import Location, local_copy
from mscl_jax.tasks.base import Task
from mscl_jax.tasks.choosing import task_class
from mscl_jax.types import Prediction, PyTree, Tokens

# A model is written at the least version that reads it rightly: 2 knows the released head, and 3
# knows pairs and several labels.
FORMAT_VERSION = 3
DESCRIPTION, _WEIGHTS = "model.json", "model.safetensors"


@dataclasses.dataclass(frozen=True)
class Bundle:
    """A `Predictor`."""

    model: Architecture
    params: PyTree
    tokenizer: Tokenizer
    temperature: float = 1.0
    candidate: int | None = None  # The private encoder that `settled_on` has picked.
    pair_columns: tuple[
        str, ...
    ] = ()  # For a model of pairs: its text and pair columns in training.

    @property
    def task(self) -> Task:
        return self.model.task

    def predict(self, texts: Iterable[str], sets: Iterable[np.ndarray] = ()) -> Predicted:
        prediction, choice = self._run(texts), self.model.config.domain_choice
        candidates, features = np.asarray(prediction.logits), np.asarray(prediction.features)
        if self.candidate is not None or len(candidates) == 1:
            return Predicted(self._calibrated(candidates[self.candidate or 0]), features)
        by_rule = {str(rule): np.empty_like(candidates[0]) for rule in DomainChoice}
        for rows, rule in itertools.product([*sets] or [np.arange(len(features))], DomainChoice):
            by_rule[rule][rows] = self._calibrated(
                least_entropy(self.task, candidates[:, rows], rule)
            )
        by_part = dict(zip(self.task.domains, self._calibrated(candidates), strict=True))
        return Predicted(by_rule[choice], features, by_rule, by_part)

    def settled_on(self, chunks: Iterable[list[str]]) -> "Bundle":
        if self.model.config.domain_choice != DomainChoice.PER_SET:
            return self
        sums = [self.task.entropies(self._run(texts).logits).sum(axis=1) for texts in chunks]
        return dataclasses.replace(self, candidate=int(np.sum(sums, axis=0).argmin()))

    def forward(self, ids: jax.Array, mask: jax.Array) -> jax.Array:
        """Probabilities, from [batch, width] arrays padded on the right. It can be traced whole."""
        tokens, choice = Tokens.of_padded(ids, mask), self.model.config.domain_choice
        prediction: Any = self.model.apply({"params": self.params}, tokens, method="predict")
        candidates = self.task.log_probabilities(prediction.logits)
        return jnp.exp(self._calibrated(least_entropy(self.task, candidates, choice)))

    def _run(self, texts: Iterable[str]) -> Prediction:
        encoded = self.tokenizer.encode(texts)
        return run_model(self.model, self.params, encoded, self.tokenizer.max_length)

    def _calibrated(self, log_probabilities: Any) -> Any:
        return self.task.tempered(log_probabilities, self.temperature)

    def on(self, mesh: Mesh, precision: Precision = Precision.AUTO) -> "Bundle":
        chip = Chip.of(mesh.devices.flat[0])
        compute = Compute(precision.dtype(chip), is_cpu=not chip.is_accelerator)
        params = put(self.params, replicated(mesh))
        return dataclasses.replace(self, model=self.model.computing(compute), params=params)

    def save(self, folder: Path) -> None:
        model = self.model
        description: dict[str, Any] = {
            "labels": model.task.labels,
            "positive_label": model.task.positive_label,
            "temperature": self.temperature,
            "source_domains": model.task.domains,
            "architecture": {"kind": model.kind, **dataclasses.asdict(model.config)},
            "encoder": model.encoder_spec.to_json(),
            "tokenizer": {"kind": self.tokenizer.kind, **self.tokenizer.settings()},
        }
        weights = traverse_util.flatten_dict(self.params, sep="/")
        version = 2 if model.config.head == Head.RELEASED else 1
        if model.task.is_multi_label or self.pair_columns:
            version = 3
            description["multi_label"] = model.task.is_multi_label
            description |= {"thresholds": model.task.thresholds, "pair_columns": self.pair_columns}
        with replacing(folder) as scratch:
            scratch.mkdir()
            write_json(scratch / DESCRIPTION, description, version)
            save_weights(weights, scratch / _WEIGHTS)
            self.tokenizer.save(scratch)

    @classmethod
    def load(cls, place: Location) -> "Bundle":
        """Opens a bundle, or the bundle of a finished run. To predict, put it `on` a mesh."""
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
            temperature = float(description["temperature"])
            weights = safetensors.numpy.load_file(folder / _WEIGHTS)
        except UserError:
            raise
        except (
            FileNotFoundError,
            KeyError,
            TypeError,
            ValueError,
            safetensors.SafetensorError,
        ) as error:
            raise Damaged(
                f"{folder} is incomplete or damaged ({error!r}). Copy it again."
            ) from error
        params = traverse_util.unflatten_dict(weights, sep="/")
        init = functools.partial(model.init, method="predict")
        expected = jax.eval_shape(init, jax.random.key(0), Tokens.placeholder())["params"]
        if jax.tree.map(np.shape, params) != jax.tree.map(np.shape, expected):
            raise Damaged(
                f"{folder / _WEIGHTS} does not fit {DESCRIPTION}. Copy the whole folder again."
            )
        columns = tuple(description.get("pair_columns", ()))
        return cls(model, params, tokenizer, temperature, pair_columns=columns)


def _build_model(description: dict[str, Any]) -> Architecture:
    spec, architecture = spec_from_json(description["encoder"]), dict(description["architecture"])
    labels, domains = tuple(description["labels"]), tuple(description["source_domains"])
    kind, thresholds = (
        task_class(description.get("multi_label", False)),
        description.get("thresholds", ()),
    )
    task = kind(labels, domains, description["positive_label"], tuple(thresholds))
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
