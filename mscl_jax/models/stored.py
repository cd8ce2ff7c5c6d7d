"""What every kind of saved model has: labels, a calibration, and a `model.json` that says so."""

import abc
import contextlib
import dataclasses
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import safetensors.numpy

from mscl_jax.core.errors import Damaged, UserError, require
from mscl_jax.core.files import checksum, read_json, replacing, write_json
from mscl_jax.core.hardware import Precision
from mscl_jax.core.storage import Location, local_copy
from mscl_jax.data.config import DataConfig
from mscl_jax.data.examples import Examples
from mscl_jax.data.texts import Text
from mscl_jax.models import cards
from mscl_jax.models.held_out import HeldOutAnswers
from mscl_jax.models.known_words import KnownWords
from mscl_jax.models.label_shift import Profile
from mscl_jax.models.novelty import Novelty
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.networks.tasks.base import Task
from mscl_jax.networks.tasks.choosing import task_class

if TYPE_CHECKING:
    from jax.sharding import Mesh


FORMAT_VERSION = 6
DESCRIPTION, WEIGHTS = "model.json", "model.safetensors"
# Damage to a file of numbers leaves other numbers. The other files would not parse.
_CHECKED = (".safetensors", ".onnx", ".onnx_data")
_REMEMBERED = [
    *(f"{role}_column" for role in ["label", "domain", "split", "weight"]),
    "label_map",
    "label_separator",
]
Description = dict[str, Any]


@dataclasses.dataclass(frozen=True, kw_only=True)
class StoredModel(abc.ABC):
    """A `Predictor` that can be saved. `loading.load_model` opens any kind."""

    kind: ClassVar[str]  # Its name in `model.json`.

    temperature: float = 1.0
    pair_columns: tuple[str, ...] = ()  # Of a model of pairs: its two columns in training.
    text_column: str = ""  # Its name in training. `text` is stored only if it was given.
    # The other fields of `data` by which its labelled table was read.
    reading: dict[str, str] = dataclasses.field(default_factory=dict)
    profile: Profile | None = None  # Of its answers on the sources, if it can adapt.
    set_cuts: tuple[float, ...] = ()  # For `prediction_sets`.
    held_out: HeldOutAnswers | None = None  # Those that calibrated it.
    recipe: dict[str, Any] | None = None  # The config by which an update fits it again.
    known_words: KnownWords | None = None
    novelty: Novelty | None = None
    training_record: TrainingRecord | None = None  # An export has none, nor has an early model.
    evidence: cards.Evidence = dataclasses.field(default_factory=cards.Evidence)

    @property
    @abc.abstractmethod
    def task(self) -> Task: ...

    @property
    def trained_on(self) -> TrainingRecord:
        return self.training_record or TrainingRecord.missing(self.task.domains)

    def novelty_gauge(self) -> Novelty:
        if not self.novelty:
            raise UserError(
                "This model has no record of what its training texts were like, which novelty "
                "needs. An export keeps it with --with-sources, and mscl update --data adds it."
            )
        return self.novelty

    @abc.abstractmethod
    def with_task(self, task: Task) -> Self:
        """For the same classes, with other names or thresholds."""

    @abc.abstractmethod
    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted: ...

    def settled_on(self, chunks: Iterable[list[Text]]) -> Self:
        return self

    @property
    def uses_devices(self) -> bool:
        return False

    @property
    def is_fitted_in_int8(self) -> bool:
        """Whether it has a head that learned from an encoder's 8-bit vectors."""
        return False

    @abc.abstractmethod
    def limits(self) -> list[str]:
        """Sentences for its card, on how much of a text it reads."""

    @abc.abstractmethod
    def reach(self, text: str) -> tuple[int, int]:
        """The most characters that it reads from the start of a text, and from its end."""

    def serving_lines(self) -> str:
        return cards.package_lines(bool(self.pair_columns))

    def serving_notes(self) -> list[str]:
        return []

    def write_card(self, folder: Location) -> None:
        serving = self.serving_lines(), self.serving_notes()
        domains = self.trained_on.domains
        cards.write_card(folder, self.task, domains, self.evidence, self.limits(), *serving)

    def on(self, mesh: "Mesh", precision: Precision = Precision.AUTO) -> Self:
        """Ready to predict."""
        return self

    def on_host(self) -> Self:
        """Ready to save, or to send to another process. Every host must call it."""
        return self

    def without_weights(self) -> Self:
        """Enough to describe it, and not to predict."""
        return self

    @abc.abstractmethod
    def _write(self, folder: Path) -> Description:
        """Writes its own files, and returns its part of the description."""

    @classmethod
    @abc.abstractmethod
    def _read(cls, folder: Path, description: Description, task: Task) -> Self: ...

    def calibrated(self, log_probabilities: Any) -> Any:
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
            "reading": self.reading,
            "profile": self.profile,
            "set_cuts": self.set_cuts,
            "recipe": self.recipe,
        }
        with replacing(folder) as scratch:
            scratch.mkdir()
            description |= self._write(scratch)
            checked = sorted(path for path in scratch.iterdir() if path.suffix in _CHECKED)
            description["checksums"] = {path.name: checksum(path) for path in checked}
            write_json(scratch / DESCRIPTION, description, FORMAT_VERSION)
            for part in (self.held_out, self.known_words, self.novelty, self.training_record):
                if part:
                    part.save(scratch)
            self.write_card(scratch)

    @classmethod
    def from_description(cls, folder: Path, description: Description) -> Self:
        with _explaining_damage(folder):
            for name, expected in description.get("checksums", {}).items():
                if checksum(folder / Path(name).name) != expected:
                    raise Damaged(
                        f"{folder / name} is damaged: it fails its checksum. Copy it again."
                    )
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
                reading=description.get("reading", {}),
                profile=description.get("profile"),
                set_cuts=tuple(description.get("set_cuts", ())),
                held_out=HeldOutAnswers.load(folder),
                recipe=description.get("recipe"),
                known_words=KnownWords.load(folder),
                novelty=Novelty.load(folder),
                training_record=TrainingRecord.load(folder),
                evidence=cards.read_evidence(folder, task.domains),
            )


def reading_of(data: DataConfig, rows: Examples | None = None) -> dict[str, Any]:
    """What a model remembers of its table, as `StoredModel`'s fields."""

    def used(field: str) -> str:
        found = rows.found_column(field.removesuffix("_column")) if rows else ""
        return getattr(data, field) or found

    return {
        "text_column": used("text_column"),
        "pair_columns": (data.text_column, data.pair_column) if data.pair_column else (),
        "reading": {field: value for field in _REMEMBERED if (value := used(field))},
    }


def read_training_record(folder: Path, description: Description) -> TrainingRecord:
    """Without loading the model."""
    missing = TrainingRecord.missing(description.get("source_domains", ()))
    return TrainingRecord.load(folder) or missing


def read_description(place: Location) -> tuple[Path, Description]:
    """Of a model's folder, or of a finished run's model. Returns a local folder with it."""
    if (place / "model" / DESCRIPTION).exists():
        place /= "model"
    require(
        (place / DESCRIPTION).exists(),
        f"{place} has no {DESCRIPTION}. Give the model/ folder of a finished run.",
    )
    folder = local_copy(place)
    description = {"kind": "network"} | read_json(folder / DESCRIPTION, FORMAT_VERSION)
    if "reading" not in description and place.name == "model":
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            # Before format 6, only the run around a model knew how its table was read.
            data = json.loads((place.parent / "config.json").read_bytes())["config"]["data"]
            description["reading"] = {name: data[name] for name in _REMEMBERED if data.get(name)}
    return folder, description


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
