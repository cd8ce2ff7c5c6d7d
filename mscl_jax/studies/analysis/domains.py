"""What a trained model makes of its domains: their distances in z, and its confusions."""

import dataclasses
import itertools
from typing import Any

import numpy as np

from mscl_jax.data.examples import Examples
from mscl_jax.models.stored import StoredModel
from mscl_jax.studies.analysis.shortcuts import Shortcut, find_shortcuts
from mscl_jax.studies.sweeps.records import RunRecord
from mscl_jax.studies.sweeps.run_data import load_run_data

FORMAT_VERSION = 1  # Of analysis.json.
_LEAST_SAMPLE = 4


def a_distance(first: np.ndarray, second: np.ndarray) -> float | None:
    """2(1 - 2e), for the error e of a linear classifier fitted on one half of balanced samples.

    Chance can take it a little below 0. None if there are too few vectors to fit and test.
    """
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    rng, size = np.random.default_rng(0), min(len(first), len(second))
    if size < _LEAST_SAMPLE:
        return None
    vectors = np.stack([rng.permutation(sample)[:size] for sample in (first, second)], axis=1)
    vectors, sides, half = vectors.reshape(2 * size, -1), np.tile([0, 1], size), size // 2 * 2
    classifier = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    accuracy = classifier.fit(vectors[:half], sides[:half]).score(vectors[half:], sides[half:])
    return float(2 * (1 - 2 * (1 - accuracy)))


def _tsne(features: np.ndarray, sample: Examples) -> dict[str, list[Any]]:
    from sklearn.manifold import TSNE

    perplexity = min(30, (len(features) - 1) / 3)
    points = TSNE(perplexity=perplexity, random_state=0).fit_transform(features)
    x, y = points.astype(float).round(2).T.tolist()
    return {"x": x, "y": y, "class": sample.labels.tolist(), "domain": sample.domains.tolist()}


@dataclasses.dataclass(frozen=True)
class Analysis:
    """Its fields are a run's entry in `analysis.json`."""

    label: str
    a_distances: dict[str, float | None]
    classes: list[str]
    confusions: dict[str, list[list[int]]]  # [true][predicted]
    tsne: dict[str, list[Any]]  # Columns, with a row for each sampled text.
    shortcuts: list[Shortcut] = dataclasses.field(default_factory=list)

    @classmethod
    def of(
        cls, label: str, record: RunRecord, predictor: StoredModel, data_path: str, size: int
    ) -> "Analysis":
        """The map and distances are of `size` texts a domain; confusions, of every unseen text."""
        predictor.task.require_single_label(
            "A map of confusions", "mscl evaluate scores this model."
        )
        used, splits = load_run_data(record, data_path)
        unseen = splits.unseen(predictor.trained_on)
        rng = np.random.default_rng(0)
        rows = [rng.permutation(np.flatnonzero(used.domains == d))[:size] for d in splits.domains]
        sample = used[np.concatenate(rows)]
        features, targets = predictor.predict(sample.texts).features, splits.targets.by_domain()
        vectors = {name: features[sample.domains == name] for name in splits.domains}

        labels = predictor.task.labels
        classes, confusions = [*labels, *sorted(set(used.labels) - set(labels))], {}
        for name, part in (
            unseen.targets.by_domain() or {"source validation": unseen.validation}
        ).items():
            predicted = predictor.task.guess(predictor.predict(part.texts).log_probabilities)
            counts = np.zeros((len(classes), len(classes)), int)
            np.add.at(counts, ([classes.index(label) for label in part.labels], predicted), 1)
            confusions[name] = counts.tolist()
        distances = _distances(vectors, list(targets))
        shortcuts = find_shortcuts(predictor, splits.train)
        return cls(label, distances, classes, confusions, _tsne(features, sample), shortcuts)


def _distances(vectors: dict[str, np.ndarray], targets: list[str]) -> dict[str, float | None]:
    sources = [values for name, values in vectors.items() if name not in targets]
    mixed = np.concatenate([values[: min(map(len, sources))] for values in sources])
    pairs = itertools.combinations(vectors, 2)
    return {f"sources to {name}": a_distance(mixed, vectors[name]) for name in targets} | {
        f"{first} and {second}": a_distance(vectors[first], vectors[second])
        for first, second in pairs
    }
