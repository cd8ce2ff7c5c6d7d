"""What every kind of saved model has: labels, a calibration, and a `model.json` that says so."""

import abc
import contextlib
import dataclasses
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import safetensors.numpy

from mscl_jax.errors import Damaged, UserError, require
from mscl_jax.inference import cards
from mscl_jax.inference.known_words import KnownWords
from mscl_jax.inference.label_shift import Profile
from mscl_jax.inference.predictor import Predicted
from mscl_jax.runtime.files import read_json, replacing, write_json
from mscl_jax.runtime.hardware import Precision
from mscl_jax.runtime.storage import Location, local_copy
from mscl_jax.tasks.base import Task
from mscl_jax.tasks.choosing import task_class

if TYPE_CHECKING:
    from jax.sharding import Mesh

    from mscl_jax.inference.exporters.graph_inputs import GraphInputs
    from mscl_jax.ops.onnx_graph import Value

# A model is written at the least version that reads it rightly: 2 knows the released head, 3 pairs
# and several labels, 4 the cloze, prefixes, windows, n-grams and ensembles, and 5 ONNX exports.
FORMAT_VERSION = 5
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
Description = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredModel(abc.ABC):
    """A `Predictor` that can be saved. `loading.load_model` opens any kind."""

    kind: ClassVar[str]  # Its name in `model.json`.

    temperature: float = 1.0
    pair_columns: tuple[str, ...] = ()  # Of a model of pairs: its two columns in training.
    text_column: str = ""  # Its name in training, if it was given one.
    profile: Profile | None = None  # Of its answers on the sources, if it can adapt.
    set_cuts: tuple[float, ...] = ()  # For `prediction_sets`.
    known_words: KnownWords | None = None
    evidence: cards.Evidence = dataclasses.field(default_factory=cards.Evidence)

    @property
    @abc.abstractmethod
    def task(self) -> Task: ...

    @abc.abstractmethod
    def with_task(self, task: Task) -> Self:
        """For the same classes, with other names or thresholds."""

    @abc.abstractmethod
    def predict(self, texts: Iterable[str], sets: Iterable[np.ndarray] = ()) -> Predicted: ...

    def settled_on(self, chunks: Iterable[list[str]]) -> Self:
        return self

    @property
    def uses_devices(self) -> bool:
        return False

    @abc.abstractmethod
    def limits(self) -> list[str]:
        """Sentences for its card, on how much of a text it reads."""

    def graph(self, inputs: "GraphInputs") -> tuple["Value", "Value"]:
        """What `predict` gives, as part of an ONNX graph: log-probabilities and features."""
        raise UserError("This model is an export already. Give the model that it was made from.")

    def serving_lines(self) -> str:
        return cards.package_lines(bool(self.pair_columns))

    def serving_notes(self) -> list[str]:
        return []

    def write_card(self, folder: Location) -> None:
        serving = self.serving_lines(), self.serving_notes()
        cards.write_card(folder, self.task, self.evidence, self.limits(), *serving)

    def on(self, mesh: "Mesh", precision: Precision = Precision.AUTO) -> Self:
        """Ready to predict."""
        return self

    def on_host(self) -> Self:
        """Ready to save, or to send to another process. Every host must call it."""
        return self

    @abc.abstractmethod
    def _write(self, folder: Path) -> tuple[Description, int]:
        """Writes its own files. Returns its part of the description, and the format version."""

    @classmethod
    @abc.abstractmethod
    def _read(cls, folder: Path, description: Description, task: Task) -> Self: ...

    def _calibrated(self, log_probabilities: Any) -> Any:
        return self.task.tempered(log_probabilities, self.temperature)

    def save(self, folder: Path) -> None:
        task = self.task
        description: Description = {
            "kind": self.kind,
            "labels": task.labels,
            "positive_label": task.positive_label,
            "temperature": self.temperature,
            "source_domains": task.domains,
            "multi_label": task.is_multi_label,
            "thresholds": task.thresholds,
            "pair_columns": self.pair_columns,
            "text_column": self.text_column,
        }
        with replacing(folder) as scratch:
            scratch.mkdir()
            own, version = self._write(scratch)
            version = max(version, 3 if task.is_multi_label or self.pair_columns else 1)
            fitted = {"profile": self.profile, "set_cuts": self.set_cuts}
            write_json(scratch / DESCRIPTION, description | own | fitted, version)
            if self.known_words:
                self.known_words.save(scratch)
            self.write_card(scratch)

    @classmethod
    def from_description(cls, folder: Path, description: Description) -> Self:
        with _explaining_damage(folder):
            task = task_class(description.get("multi_label", False))(
                tuple(description["labels"]),
                tuple(description["source_domains"]),
                description["positive_label"],
                tuple(description.get("thresholds", ())),
            )
            return dataclasses.replace(
                cls._read(folder, description, task),
                temperature=float(description["temperature"]),
                pair_columns=tuple(description.get("pair_columns", ())),
                text_column=description.get("text_column", ""),
                profile=description.get("profile"),
                set_cuts=tuple(description.get("set_cuts", ())),
                known_words=KnownWords.load(folder),
                evidence=cards.read_evidence(folder),
            )


def read_description(place: Location) -> tuple[Path, Description]:
    """Of a model's folder, or of a finished run's model. Returns a local folder with it."""
    if (place / "model" / DESCRIPTION).exists():
        place /= "model"
    require(
        (place / DESCRIPTION).exists(),
        f"{place} has no {DESCRIPTION}. Give the model/ folder of a finished run.",
    )
    folder = local_copy(place)
    return folder, {"kind": "network"} | read_json(folder / DESCRIPTION, FORMAT_VERSION)


@contextlib.contextmanager
def _explaining_damage(folder: Path) -> Iterator[None]:
    try:
        yield
    except UserError:
        raise
    except (
        FileNotFoundError,
        KeyError,
        TypeError,
        ValueError,
        EOFError,
        zipfile.BadZipFile,
        safetensors.SafetensorError,
    ) as error:
        raise Damaged(f"{folder} is incomplete or damaged ({error!r}). Copy it again.") from error


def require_fit(fits: bool, folder: Path) -> None:
    if not fits:
        raise Damaged(
            f"{folder / WEIGHTS} does not fit {DESCRIPTION}. Copy the whole folder again."
        )


def save_weights(
    weights: dict[str, Any], path: Path, metadata: dict[str, str] | None = None
) -> None:
    path.touch()
    mode = path.stat().st_mode
    safetensors.numpy.save_file(
        {k: np.ascontiguousarray(v) for k, v in weights.items()}, path, metadata
    )
    path.chmod(mode)  # safetensors makes its file private, which would lock out a serving account.
