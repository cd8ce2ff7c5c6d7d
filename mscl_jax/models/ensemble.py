"""Several models as one: their calibrated logits are averaged."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from mscl_jax.core.errors import listed, require
from mscl_jax.core.hardware import Precision
from mscl_jax.data.texts import Text
from mscl_jax.models.composite import Composite
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.stored import Description, StoredModel
from mscl_jax.models.training_record import TrainingRecord
from mscl_jax.networks.tasks.base import Task

if TYPE_CHECKING:
    from jax.sharding import Mesh


@dataclasses.dataclass(frozen=True)
class Ensemble(Composite):
    kind = "ensemble"

    members: tuple[StoredModel, ...]
    weights: tuple[float, ...]  # They add up to 1.

    @classmethod
    def of(cls, members: Sequence[StoredModel], weights: Sequence[float] = ()) -> Self:
        first, weights = members[0], weights or [1.0] * len(members)
        require(
            len(weights) == len(members) and all(0 < weight < math.inf for weight in weights),
            f"Give a weight above 0 for each of the {len(members)} models, or none.",
        )
        for number, member in enumerate(members, 1):
            require(
                set(member.task.labels) == set(first.task.labels),
                f"Model {number} has the labels {listed(member.task.labels)}, and model 1 has "
                f"{listed(first.task.labels)}. The members of an ensemble need the same ones.",
            )
            require(
                member.task.is_multi_label == first.task.is_multi_label
                and bool(member.pair_columns) == bool(first.pair_columns),
                f"Models 1 and {number} differ in reading pairs, or in giving several labels.",
            )
            columns = {member.text_column, first.text_column}
            require(
                len(columns) == 1 or not any("," in names for names in columns),
                f"Models 1 and {number} join different columns into a text, and the members of "
                "an ensemble get the same one. Train them with the same data.text_column.",
            )
        common = [
            pair
            for pair in first.reading.items()
            if all(pair in m.reading.items() for m in members)
        ]
        domains = sorted({domain for member in members for domain in member.task.domains})
        task = dataclasses.replace(first.task, domains=tuple(domains), thresholds=())
        shares = tuple(weight / sum(weights) for weight in weights)
        return cls(
            task,
            tuple(members),
            shares,
            pair_columns=first.pair_columns,
            text_column=first.text_column,
            reading=dict(common),
            known_words=first.known_words,
            novelty=first.novelty,
            training_record=TrainingRecord.joined(member.trained_on for member in members),
        )

    def with_task(self, task: Task) -> Self:
        names = dict(zip(self.task.labels, task.labels, strict=True))
        renamed = (
            member.with_task(member.task.renamed(tuple(names[n] for n in member.task.labels)))
            for member in self.members
        )
        return dataclasses.replace(self._with(*renamed), stored_task=task)

    @property
    def parts(self) -> tuple[StoredModel, ...]:
        return self.members

    def _with(self, *parts: Any) -> Self:
        return dataclasses.replace(self, members=parts)

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        texts, sets = list(texts), list(sets)
        each = [member.predict(texts, sets) for member in self.members]
        features = np.concatenate([answer.features for answer in each], axis=1)
        return Predicted(self.joined([answer.log_probabilities for answer in each]), features)

    def joined(self, answers: Sequence[Any]) -> Any:
        """From each member's log-probabilities, in its own order of the labels."""
        task = self.task
        logits = sum(
            weight * task.logits(answer.take(_order(member.task, task), axis=1))
            for member, answer, weight in zip(self.members, answers, self.weights, strict=True)
        )
        return self.calibrated(task.log_probabilities(logits))

    def limits(self) -> list[str]:
        return [
            f"Model {number} of the {len(self.members)} that it mixes: {limit}"
            for number, member in enumerate(self.members, 1)
            for limit in member.limits()
        ]

    def on(self, mesh: "Mesh", precision: Precision = Precision.AUTO) -> Self:
        from mscl_jax.models import sharing  # It needs JAX, and n-grams do not.

        return self._with(*sharing.place_members(self.members, mesh, precision))

    def _write(self, folder: Path) -> Description:
        from mscl_jax.models import sharing

        folders = [folder / f"member_{number}" for number in range(len(self.members))]
        return {"weights": self.weights, "lenders": sharing.save_members(self.members, folders)}

    @classmethod
    def _read(cls, folder: Path, description: Description, task: Task) -> Self:
        from mscl_jax.models.loading import load_model  # A member may be of any kind.

        weights, members = tuple(map(float, description["weights"])), dict[int, StoredModel]()
        lenders = description.get("lenders", [None] * len(weights))
        for number, (lender, _) in enumerate(zip(lenders, weights, strict=True)):
            place = folder / f"member_{number}"
            if lender is None:
                members[number] = load_model(place)
            else:
                from mscl_jax.models import sharing

                members[number] = sharing.load_borrower(place, members[lender])
        return cls(task, tuple(members.values()), weights)


def _order(member: Task, ours: Task) -> list[int]:
    places = {label: at for at, label in enumerate(member.labels)}
    return [places[label] for label in ours.labels]
