"""A trained network as a `model/` folder: whole, movable, and with no pickle in it."""

import dataclasses
import functools
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util
from jax.sharding import Mesh

from mscl_jax.architectures import ARCHITECTURES, Architecture
from mscl_jax.architectures.config import DomainChoice, ModelConfig
from mscl_jax.data.texts import Text
from mscl_jax.data.tokenizers import TOKENIZERS, Tokenizer
from mscl_jax.encoders.base import spec_from_json
from mscl_jax.encoders.compute import Compute
from mscl_jax.errors import require
from mscl_jax.inference import stored
from mscl_jax.inference.domain_choice import least_entropy
from mscl_jax.inference.exporters.graph_inputs import GraphInputs
from mscl_jax.inference.exporters.lowering.tracing import lower
from mscl_jax.inference.forward_pass import run_model
from mscl_jax.inference.predictor import Predicted
from mscl_jax.inference.reach import reach_of
from mscl_jax.ops.onnx_graph import Value
from mscl_jax.runtime.devices import put, replicated, to_host
from mscl_jax.runtime.hardware import Chip, Precision
from mscl_jax.runtime.storage import Location
from mscl_jax.tasks.base import Task
from mscl_jax.types import Array, Prediction, PyTree, Tokens


@dataclasses.dataclass(frozen=True)
class Bundle(stored.StoredModel):
    kind = "network"

    model: Architecture
    params: PyTree
    tokenizer: Tokenizer
    candidate: int | None = None  # The private encoder that `settled_on` has picked.

    @property
    def task(self) -> Task:
        return self.model.task

    def with_task(self, task: Task) -> Self:
        return dataclasses.replace(self, model=self.model.clone(task=task))

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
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

    def settled_on(self, chunks: Iterable[list[Text]]) -> Self:
        if self.model.config.domain_choice != DomainChoice.PER_SET or self.candidate is not None:
            return self
        sums = [self.task.entropies(self._run(texts).logits).sum(axis=1) for texts in chunks]
        return dataclasses.replace(self, candidate=int(np.sum(sums, axis=0).argmin()))

    def forward(self, params: PyTree, ids: Array, mask: Array) -> tuple[jax.Array, jax.Array]:
        """Calibrated log-probabilities and features, as one function that can be traced whole."""
        tokens, choice = Tokens.of_padded(ids, mask), self.model.config.domain_choice
        prediction: Any = self.model.apply({"params": params}, tokens, method="predict")
        candidates = self.task.log_probabilities(prediction.logits)
        best = (
            least_entropy(self.task, candidates, choice) if len(candidates) > 1 else candidates[0]
        )
        return self._calibrated(best), prediction.features

    def graph(self, inputs: GraphInputs) -> tuple[Value, Value]:
        model, params = self.model, jax.device_get(self.params)
        is_per_set = model.config.domain_choice == DomainChoice.PER_SET
        inputs.reads_whole_batches |= is_per_set and model.has_candidates
        *given, axes = inputs.windows_for(self.tokenizer)
        answers, features = lower(self.forward, params, model.roundable(params), given, axes)
        return answers, features

    @property
    def uses_devices(self) -> bool:
        return True

    def limits(self) -> list[str]:
        return [self.tokenizer.limit]

    def reach(self, text: str) -> tuple[int, int]:
        return reach_of(self.tokenizer, text)

    def _run(self, texts: Iterable[Text]) -> Prediction:
        encoded = self.tokenizer.encode(texts)
        return run_model(self.model, self.params, encoded, self.tokenizer.max_length)

    def on(self, mesh: Mesh, precision: Precision = Precision.AUTO) -> Self:
        chip = Chip.of(mesh.devices.flat[0])
        compute = Compute(precision.dtype(chip), is_cpu=not chip.is_accelerator)
        params = put(self.params, replicated(mesh))
        return dataclasses.replace(self, model=self.model.computing(compute), params=params)

    def on_host(self) -> Self:
        return dataclasses.replace(self, params=to_host(self.params))

    def _write(self, folder: Path) -> stored.Description:
        model, tokenizer = self.model, self.tokenizer
        weights = traverse_util.flatten_dict(self.params, sep="/")
        stored.save_weights(weights, folder / stored.WEIGHTS)
        tokenizer.save(folder)
        return {
            "architecture": {"kind": model.kind, **dataclasses.asdict(model.config)},
            "encoder": model.encoder_spec.to_json(),
            "tokenizer": {"kind": tokenizer.kind, **tokenizer.settings()},
        }

    @classmethod
    def _read(cls, folder: Path, description: stored.Description, task: Task) -> Self:
        spec, head = spec_from_json(description["encoder"]), dict(description["architecture"])
        model = ARCHITECTURES[head.pop("kind")](spec, task, ModelConfig(**head))
        settings = dict(description["tokenizer"])
        tokenizer = TOKENIZERS[settings.pop("kind")].load(folder, **settings)
        weights = safetensors.numpy.load_file(folder / stored.WEIGHTS)
        params = traverse_util.unflatten_dict(weights, sep="/")
        init = functools.partial(model.init, method="predict")
        expected = jax.eval_shape(init, jax.random.key(0), Tokens.placeholder())["params"]
        stored.require_fit(
            jax.tree.map(np.shape, params) == jax.tree.map(np.shape, expected), folder
        )
        return cls(model, params, tokenizer)

    @classmethod
    def load(cls, place: Location) -> Self:
        """For what only a network can do. To predict, put it `on` a mesh."""
        folder, description = stored.read_description(place)
        require(
            description["kind"] == cls.kind,
            f"This needs one neural network, and {place} is of the kind {description['kind']!r}.",
        )
        return cls.from_description(folder, description)
