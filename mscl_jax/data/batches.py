"""Training batches. Batch t is a pure function of the seed and t, so resuming needs only t."""

import collections
import functools
from collections.abc import Callable, Iterable

import jax
import numpy as np

from mscl_jax.core.types import Batch, Tokens, Unlabelled, Vectors
from mscl_jax.data.augmentation import AugmentConfig, augment
from mscl_jax.data.examples import Examples, to_ids
from mscl_jax.data.packing import PADDING_ROW, BatchShapes, Shape, lengths_of, pack
from mscl_jax.data.sampling import Balance, epoch_order
from mscl_jax.data.texts import Text, map_sides
from mscl_jax.data.tokenizers import Tokenizer

_AUGMENTATION_STREAM = 1  # Keeps its random numbers apart from the shuffle's.
_MOST_PLANNED_STEPS = 10_000


def _places(is_real: np.ndarray) -> np.ndarray:
    return np.where(is_real, is_real.cumsum().reshape(is_real.shape) - 1, PADDING_ROW)


class Batches:
    """Indexing by step gives that update's microbatches, stacked along a leading axis."""

    def __init__(
        self,
        examples: Examples,
        targets: np.ndarray,
        domain_names: tuple[str, ...],
        tokenizer: Tokenizer,
        *,
        seed: int,
        batch_size: int,
        microbatches: int,
        shards: int,
        shapes: BatchShapes,
        augmentation: AugmentConfig,
        balance: Balance,
        unlabelled: tuple[np.ndarray, Unlabelled] | None = None,
        vectors_of: Callable[[Iterable[Text]], np.ndarray] | None = None,
    ) -> None:
        """`unlabelled` texts are numbered after the examples, and each pool is one more group.

        With `vectors_of`, batches hold vectors in place of tokens.
        """
        more_texts = unlabelled[0] if unlabelled else examples.texts[:0]
        self._unlabelled = unlabelled[1] if unlabelled else None
        self._texts, self._labelled = np.concatenate([examples.texts, more_texts]), len(examples)
        last_rows = {text: row for row, text in enumerate(self._texts)}
        self._text_ids = np.array([last_rows[text] for text in self._texts], np.int32)
        self._tokenizer, self._augmentation = tokenizer, augmentation
        self._vectors = vectors_of(self._texts) if vectors_of else None
        self.encoded = None if augmentation.is_on or vectors_of else tokenizer.encode(self._texts)
        longest = self.encoded.lengths.max() if self.encoded else tokenizer.max_length
        self.width = shapes.width(longest, tokenizer.max_length)  # Of the widest batch.
        labels, domains = targets, to_ids(examples.domains, domain_names)
        self._labels, self._domains = (
            np.pad(values, [(0, len(more_texts))] + [(0, 0)] * (values.ndim - 1))
            for values in [labels, domains]
        )
        self._weights = None
        if examples.is_weighted:
            weights = examples.weights / examples.weights.mean()
            self._weights = np.pad(weights.astype(np.float32), (0, len(more_texts)))
        groups = Balance(balance).groups(labels, domains)
        if self._unlabelled is not None:
            pools = self._unlabelled.pools
            groups += [len(examples) + np.flatnonzero(pools == pool) for pool in np.unique(pools)]
        self._order = functools.lru_cache(2)(lambda epoch: epoch_order(seed, epoch, groups))
        self._seed, self._batch_size, self._microbatches = seed, batch_size, microbatches
        self._shards, self._shapes = shards, shapes
        self.steps_per_epoch = -(-len(self._texts) // (batch_size * microbatches))
        self._planned: dict[Shape, Shape] = {}

    def plan_shapes(self, total_steps: int, chunks: int) -> None:
        """From now on, takes only the shapes that a run of this length pays to compile."""
        if not (self._shapes.compile_tokens and self.encoded and total_steps):
            return
        sampled = min(total_steps, _MOST_PLANNED_STEPS)
        rows = np.stack([self.rows(step) for step in range(sampled)])
        lengths = lengths_of(self.encoded, rows.reshape(*rows.shape[:2], self._shards, -1))
        counts = collections.Counter(self._shapes.least(update, self.width) for update in lengths)
        share = self._microbatches * chunks * total_steps / sampled
        uses = {shape: count * share for shape, count in counts.items()}
        self._planned = self._shapes.worth_compiling(uses, lengths.shape[-1])

    def rows(self, step: int) -> np.ndarray:
        """Example indices, [microbatches, rows], padded so that the shards divide the rows."""
        epoch, index = divmod(step, self.steps_per_epoch)
        size = self._batch_size * self._microbatches
        rows = self._order(epoch)[index * size :][:size]
        rows = np.pad(rows, (0, size - len(rows)), constant_values=PADDING_ROW)
        padding = [(0, 0), (0, -self._batch_size % self._shards)]
        return np.pad(rows.reshape(self._microbatches, -1), padding, constant_values=PADDING_ROW)

    def _inputs(self, rows: np.ndarray, step: int, is_widest: bool) -> Tokens | Vectors:
        by_shard = self._microbatches, self._shards, -1
        if self._vectors is not None:
            rows = rows.reshape(by_shard)
            return Vectors(np.where((rows == PADDING_ROW)[..., None], 0, self._vectors[rows]))
        encoded = self.encoded or self._tokenizer.encode(self.texts(step))
        places = (rows if self.encoded else _places(rows != PADDING_ROW)).reshape(by_shard)
        if is_widest:
            return pack(encoded, places, Shape(places.shape[-1] * self.width, self.width))
        least = self._shapes.least(lengths_of(encoded, places), self.width)
        return pack(encoded, places, self._planned.get(least, least))

    def __getitem__(self, step: int) -> Batch:
        return self.at(step)

    def at(self, step: int, is_widest: bool = False) -> Batch:
        """The widest shape is one that every step fits."""
        rows = self.rows(step)
        # Places count real rows only, so they do not depend on the devices' padding.
        is_real = rows != PADDING_ROW
        origins = np.stack([np.full_like(rows, step), _places(is_real)], axis=-1, dtype=np.int32)
        is_unlabelled = rows >= self._labelled
        unlabelled = jax.tree.map(
            lambda values: values[np.maximum(rows - self._labelled, 0)], self._unlabelled
        )
        return Batch(
            self._inputs(rows, step, is_widest),
            self._labels[rows],
            self._domains[rows],
            is_real & ~is_unlabelled,
            origins,
            None if unlabelled is None else unlabelled.replace(mask=is_unlabelled),
            self._text_ids[rows],
            None if self._weights is None else self._weights[rows],
        )

    def texts(self, step: int) -> list[Text]:
        """The update's texts as the model sees them, by place."""
        rows, rng = self.rows(step), np.random.default_rng([self._seed, step, _AUGMENTATION_STREAM])
        change = functools.partial(augment, config=self._augmentation, rng=rng)
        return [map_sides(change, text) for text in self._texts[rows[rows != PADDING_ROW]]]

    def texts_at(self, origins: np.ndarray) -> list[Text]:
        by_step = {step: self.texts(step) for step in set(origins[:, 0].tolist())}
        return [by_step[step][place] for step, place in origins]
