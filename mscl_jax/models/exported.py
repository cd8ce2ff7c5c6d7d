"""An ONNX export as a model like any other. It runs on the CPU, without JAX."""

import dataclasses
import functools
import json
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, Self

import numpy as np

from mscl_jax.core.errors import Damaged
from mscl_jax.data.texts import Text
from mscl_jax.lowering.graph import LARGE_WEIGHTS
from mscl_jax.lowering.sessions import BATCH_TOKENS, by_size, open_session, run_batches
from mscl_jax.models import stored
from mscl_jax.models.feeds import GRAPH, LABELS, Feed, serving_lines, serving_notes
from mscl_jax.models.predictor import Predicted
from mscl_jax.models.reach import farthest, token_reach
from mscl_jax.networks.tasks.base import Task

_BATCH_CHARACTERS, _SET_TEXTS = 8192, 64


@dataclasses.dataclass(frozen=True)
class OnnxModel(stored.StoredModel):
    kind = "onnx"

    stored_task: Task
    folder: Path
    feeds: tuple[Feed, ...]
    notes: tuple[str, ...]  # Its limits.
    is_quantized: bool
    reads_whole_batches: bool
    rounds_by_batch: bool = False  # Before format 6. Its texts go alone, so as to affect no other.

    @property
    def task(self) -> Task:
        return self.stored_task

    def with_task(self, task: Task) -> Self:
        return dataclasses.replace(self, stored_task=task)

    def without_sources(self) -> Self:
        """A domain's name may be a customer's, and a hash confirms a guessed word or text."""
        return dataclasses.replace(
            self.with_task(dataclasses.replace(self.task, domains=())),
            held_out=self.held_out and self.held_out.without_names(),
            known_words=None,
            novelty=None,
            training_record=None,
            evidence=self.evidence.without_names(),
        )

    def limits(self) -> list[str]:
        return list(self.notes)

    def reach(self, text: str) -> tuple[int, int]:
        # Which end the graph cuts is not on record.
        return farthest(
            token_reach(text, feed.most_read, feed.most_read)
            if feed.tokenizer
            else (feed.most_read // 2, feed.most_read // 2)
            for feed in self.feeds
        )

    def serving_lines(self) -> str:
        return serving_lines(self.feeds, self.task, bool(self.pair_columns))

    def serving_notes(self) -> list[str]:
        return serving_notes(self.feeds)

    def on_host(self) -> Self:
        return dataclasses.replace(self)  # Without its sessions, which cannot be sent.

    @functools.cached_property
    def _readers(self) -> list[Callable[[list[Text]], list[list[int]]]]:
        try:
            return [feed.opened(self.folder) for feed in self.feeds]
        except (OSError, ValueError) as error:
            raise self._damaged(error) from error

    @functools.cached_property
    def _session(self) -> Any:
        try:
            return open_session(self.folder / GRAPH)
        except Exception as error:  # Its errors share no other base.
            raise self._damaged(error) from error

    def _damaged(self, error: Exception) -> Damaged:
        return Damaged(f"{self.folder} is incomplete or damaged ({error}). Copy it again.")

    def predict(self, texts: Iterable[Text], sets: Iterable[np.ndarray] = ()) -> Predicted:
        texts, session = list(texts), self._session
        encoded = list(zip(self.feeds, [read(texts) for read in self._readers], strict=True))

        def run(rows: np.ndarray) -> list[np.ndarray]:
            arrays = (feed.arrays([ids[row] for row in rows]) for feed, ids in encoded)
            return session.run(None, {name: v for named in arrays for name, v in named.items()})

        batches = list(self._batches(encoded, list(sets) or [np.arange(len(texts))]))
        probabilities, features = run_batches(run, batches)
        least = np.finfo(np.float32).tiny
        return Predicted(self.calibrated(np.log(np.maximum(probabilities, least))), features)

    def _batches(
        self, encoded: list[tuple[Feed, list[list[int]]]], sets: list[np.ndarray]
    ) -> Iterator[np.ndarray]:
        if self.reads_whole_batches:
            yield from (
                part for rows in sets for part in np.array_split(rows, -(-len(rows) // _SET_TEXTS))
            )
            return
        # The share of a batch that each text takes, by the input that it fills most.
        shares = np.max([
            [(len(r) + 1) / (BATCH_TOKENS if feed.tokenizer else _BATCH_CHARACTERS) for r in ids]
            for feed, ids in encoded
        ], axis=0)  # fmt: skip
        is_alone = self.rounds_by_batch and any(feed.tokenizer for feed in self.feeds)
        yield from by_size(np.maximum(shares, is_alone))

    def _write(self, folder: Path) -> stored.Description:
        for name in filter(None, [GRAPH, LARGE_WEIGHTS, *(feed.tokenizer for feed in self.feeds)]):
            if (self.folder / name).exists():
                shutil.copyfile(self.folder / name, folder / name)
        (folder / LABELS).write_text(json.dumps(self.task.labels) + "\n")
        return {
            "feeds": [dataclasses.asdict(feed) for feed in self.feeds],
            "notes": self.notes,
            "quantized": self.is_quantized,
            "reads_whole_batches": self.reads_whole_batches,
            "rounds_by_batch": self.rounds_by_batch,
        }

    @classmethod
    def _read(cls, folder: Path, description: stored.Description, task: Task) -> Self:
        feeds = tuple(Feed(**feed) for feed in description["feeds"])
        flags = description["quantized"], description["reads_whole_batches"]
        by_batch = bool(description.get("rounds_by_batch", description["quantized"]))
        return cls(task, folder, feeds, tuple(description["notes"]), *flags, by_batch)
