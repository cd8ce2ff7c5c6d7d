"""A trained network as a `model/` folder: whole, movable, and with no pickle in it."""

import dataclasses
import itertools
import logging
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import safetensors.numpy
from flax import traverse_util
from jax.sharding import Mesh

from mscl_jax.core.devices import is_too_large_to_copy, put_weights, split_along, to_host
from mscl_jax.core.errors import require
from mscl_jax.core.hardware import Chip, Precision
from mscl_jax.core.storage import Location
from mscl_jax.core.types import Array, Prediction, PyTree, Tokens
from mscl_jax.data.texts import Text
from mscl_jax.data.tokenizers import TOKENIZERS, Tokenizer
from mscl_jax.encoders.base import EncoderSource, spec_from_json
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.passing import Passing
from mscl_jax.encoders.surveys import Survey
from mscl_jax.models import stored
from mscl_jax.models.domain_choice import least_entropy
from mscl_jax.models.eight_bits import EightBitReader
from mscl_jax.models.forward_pass import run_head, run_model
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.reach import reach_of
from mscl_jax.networks.architectures import ARCHITECTURES, Architecture
from mscl_jax.networks.config import DomainChoice, ModelConfig
from mscl_jax.networks.tasks.base import Task

_logger = logging.getLogger(__name__)
LENT = "lent"  # Added to a description as it is read: weights that another folder holds for it.


class Frozen(NamedTuple):
    """Of an encoder that did not learn."""

    checkpoint: str  # A hash, by which the cache of vectors knows it.
    is_rounded: bool  # The head was fitted to what it read in 8 bits.


@dataclasses.dataclass(frozen=True)
class Bundle(stored.StoredModel):
    kind = "network"

    model: Architecture
    params: PyTree
    tokenizer: Tokenizer
    candidate: int | None = None  # The private encoder that `settled_on` has picked.
    frozen: Frozen | None = None
    vectors_of: Callable[[Iterable[Text]], np.ndarray] | None = None  # Reads for its encoders.

    @property
    def task(self) -> Task:
        return self.model.task

    def with_task(self, task: Task) -> Self:
        return dataclasses.replace(self, model=self.model.clone(task=task))

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        prediction, choice = self._run(texts), self.model.config.domain_choice
        candidates, features = np.asarray(prediction.logits), np.asarray(prediction.features)
        if self.candidate is not None or len(candidates) == 1:
            return Predicted(self.calibrated(candidates[self.candidate or 0]), features)
        by_rule = {str(rule): np.empty_like(candidates[0]) for rule in DomainChoice}
        for rows, rule in itertools.product([*sets] or [np.arange(len(features))], DomainChoice):
            by_rule[rule][rows] = self.calibrated(
                least_entropy(self.task, candidates[:, rows], rule)
            )
        by_part = dict(zip(self.task.domains, self.calibrated(candidates), strict=True))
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
        return self.calibrated(best), prediction.features

    @property
    def uses_devices(self) -> bool:
        return True

    @property
    def is_fitted_in_int8(self) -> bool:
        return bool(self.frozen and self.frozen.is_rounded)

    def limits(self) -> list[str]:
        return [self.tokenizer.limit]

    def reach(self, text: str) -> tuple[int, int]:
        return reach_of(self.tokenizer, text)

    def _run(self, texts: Iterable[Text]) -> Prediction:
        if self.vectors_of:
            return run_head(self.model, self.params, self.vectors_of(texts))
        encoded = self.tokenizer.encode(texts)
        return run_model(self.model, self.params, encoded, self.tokenizer.max_length)

    @property
    def sole_encoder(self) -> EncoderSource | None:
        """None if it has several that differ, or none that is pretrained."""
        spec, (first, *others) = self.model.encoder_spec, self.model.place_encoder_params({})
        if (others and not self.frozen) or not spec.is_pretrained:
            return None
        return EncoderSource(spec, self.tokenizer, lambda: self.params[first])

    def reads_in_int8(self, mesh: Mesh, precision: Precision) -> bool:
        if precision != Precision.AUTO:
            return precision == Precision.INT8 and self.sole_encoder is not None
        return self.is_fitted_in_int8 and not Chip.of(mesh.devices.flat[0]).is_accelerator

    def on(self, mesh: Mesh, precision: Precision = Precision.AUTO) -> Self:
        chip, is_split = Chip.of(mesh.devices.flat[0]), is_too_large_to_copy(self.params, mesh)
        sharding = split_along(mesh, 0) if is_split else None
        compute = Compute(
            precision.dtype(chip), batch_sharding=sharding, is_cpu=not chip.is_accelerator
        )
        model, params = self.model.computing(compute), put_weights(self.params, mesh, is_split)
        placed = dataclasses.replace(self._with_params(params), model=model)
        if (encoder := placed.sole_encoder) and self.reads_in_int8(mesh, precision):
            read = EightBitReader(encoder, Survey.plain(encoder.spec), bool(self.pair_columns))
            encode = self.tokenizer.encode
            return dataclasses.replace(placed, vectors_of=lambda texts: read(encode(texts)))
        if precision == Precision.INT8:
            _logger.warning("8 bits are for one pretrained encoder, so this network uses float32.")
        return placed

    def on_host(self) -> Self:
        return self._with_params(to_host(self.params))

    def _with_params(self, params: PyTree) -> Self:
        """A reader would hold on to the former ones. Only a bare head cannot do without it."""
        reader = self.vectors_of if isinstance(self.model.encoder_spec, Passing) else None
        return dataclasses.replace(self, params=params, vectors_of=reader)

    def without_weights(self) -> Self:
        return self._with_params(None)

    @property
    def weights(self) -> dict[str, Array]:
        """By their names in its file."""
        return traverse_util.flatten_dict(self.params, sep="/")

    def with_weights(self, weights: dict[str, Array]) -> Self:
        return self._with_params(traverse_util.unflatten_dict(weights, sep="/"))

    def _write(self, folder: Path) -> stored.Description:
        model, tokenizer = self.model, self.tokenizer
        stored.save_weights(self.weights, folder / stored.WEIGHTS)
        tokenizer.save(folder)
        return {
            "architecture": {"kind": model.kind, **dataclasses.asdict(model.config)},
            "encoder": model.encoder_spec.to_json(),
            "tokenizer": {"kind": tokenizer.kind, **tokenizer.settings()},
            "frozen": self.frozen and self.frozen._asdict(),
        }

    @classmethod
    def _read(cls, folder: Path, description: stored.Description, task: Task) -> Self:
        spec, head = spec_from_json(description["encoder"]), dict(description["architecture"])
        model = ARCHITECTURES[head.pop("kind")](spec, task, ModelConfig(**head))
        settings = dict(description["tokenizer"])
        tokenizer = TOKENIZERS[settings.pop("kind")].load(folder, **settings)
        weights = safetensors.numpy.load_file(folder / stored.WEIGHTS, backend="pread")
        expected = traverse_util.flatten_dict(model.shapes(), sep="/")
        weights = {k: v for k, v in description.get(LENT, {}).items() if k in expected} | weights
        stored.require_fit(
            jax.tree.map(np.shape, weights) == jax.tree.map(np.shape, expected), folder
        )
        frozen = Frozen(**description["frozen"]) if description.get("frozen") else None
        return cls(model, traverse_util.unflatten_dict(weights, sep="/"), tokenizer, frozen=frozen)

    @classmethod
    def load(cls, place: Location) -> Self:
        """For what only a network can do. To predict, put it `on` a mesh."""
        folder, description = stored.read_description(place)
        require(
            description["kind"] == cls.kind,
            f"This needs one neural network, and {place} is of the kind {description['kind']!r}.",
        )
        return cls.from_description(folder, description)
