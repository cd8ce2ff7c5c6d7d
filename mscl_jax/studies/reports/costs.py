"""What a setting's runs cost, and what their contrastive loss saw, from their logs."""

import statistics
from typing import Any

from mscl_jax.studies.sweeps.records import RunRecord


def is_gradient_cached(settings: dict[str, Any]) -> bool:
    return 0 < settings["train.chunk_size"] < settings["train.batch_size"]


def peak_mebibytes(runs: list[RunRecord]) -> float | None:
    return max((value for run in runs for value in run.logged("step_mebibytes")), default=None)


def typical(runs: list[RunRecord], name: str) -> float | None:
    """The median, which ignores steps that met a half-empty queue or a busy machine."""
    values = [value for run in runs for value in run.logged(name)]
    return statistics.median(values) if values else None


def mean_seconds(runs: list[RunRecord], part: str) -> float | None:
    values = [run.seconds[part] for run in runs if run.seconds.get(part)]
    return statistics.fmean(values) if values else None


def pareto_front(points: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """The (cost, score) points that nothing as cheap beats, the cheapest first."""
    front: list[tuple[float, float]] = []
    for cost, score in sorted(points, key=lambda point: (point[0], -point[1])):
        if not front or score > front[-1][1]:
            front.append((cost, score))
    return front
