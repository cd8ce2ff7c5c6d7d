"""Does a small batch with a memory do what a large batch does, and at what cost?"""

import dataclasses
import math

from mscl_jax.config.root import fields_marked
from mscl_jax.core.roles import Trait
from mscl_jax.studies.reports.cells import (
    Cell,
    Table,
    gain_cell,
    number_cell,
    score_cell,
    trimmed_table,
)
from mscl_jax.studies.reports.costs import mean_seconds, peak_mebibytes
from mscl_jax.studies.reports.estimates import Estimate
from mscl_jax.studies.reports.study import Runs, Study

MEMORY, BATCH = "scl.memory_size", "train.batch_size"
# What goes with the size of the queue or of the batch. A rate may follow the batch too.
GRID = (MEMORY, BATCH, *fields_marked(Trait.BY_BATCH))
_MAY_DIFFER = {*GRID, "method", "train.learning_rate"}
_PAPERS = 16, 128


def memory_of(runs: Runs) -> int | None:
    """0 for the contrastive loss without a queue, and None for a method without that loss."""
    methods = {name.strip() for name in runs[0].settings["method"].split("+")}
    return runs[0].settings[MEMORY] if "scl_memory" in methods else 0 if "scl" in methods else None


def in_words(runs: Runs) -> str:
    batch, memory = f"batch {runs[0].settings[BATCH]}", memory_of(runs)
    if memory is None:
        return f"{batch} with {runs[0].settings['method']}"
    return f"{batch} with " + (f"a memory of {memory}" if memory else "no memory")


@dataclasses.dataclass(frozen=True)
class Comparison:
    queued: Runs
    large: Runs
    gain: Estimate

    def sentence(self, study: Study) -> str:
        ours, theirs, points = (
            in_words(self.queued),
            in_words(self.large),
            gain_cell(self.gain).text,
        )
        low, high = self.gain.interval or (-1, 1)
        verdict = "beats" if low > 0 else "falls short of" if high < 0 else "cannot be told from"
        text = f"{ours.capitalize()} {verdict} {theirs}: {points} points in {study.metric_name}."
        if not self.gain.interval:
            text += " An interval needs more seeds or targets."
        elif low <= 0 <= high:
            text += " That does not show them equal: any difference within the interval may hold."
        shares = [
            f"{mine / other:.2g} times the {name}"
            for name, mine, other in zip(["memory", "training time"], *self.costs, strict=True)
            if mine and other
        ]
        return text + f" It takes {' and '.join(shares)}." * bool(shares)

    @property
    def costs(self) -> list[tuple[float | None, float | None]]:
        both = self.queued, self.large
        return [(peak_mebibytes(runs), mean_seconds(runs, "training")) for runs in both]


def comparisons(study: Study) -> list[Comparison]:
    """Each queue against the queueless batch of its length, or else the largest. Nearest first."""
    alike = [field for field in study.conditions if field not in _MAY_DIFFER]
    settings, found = study.selected(), []
    for runs in filter(memory_of, settings):
        size, memory = runs[0].settings[BATCH], memory_of(runs)
        larger = [other for other in settings if other[0].settings[BATCH] > size]
        plain = [other for other in larger if study.is_plain_erm(other)]
        contrastive = [
            other
            for other in larger
            if memory_of(other) == 0
            and all(other[0].settings[f] == runs[0].settings[f] for f in alike)
        ]
        for rivals in filter(None, [contrastive, plain if contrastive else []]):
            large = max(
                rivals, key=lambda r: (r[0].settings[BATCH] == memory, r[0].settings[BATCH])
            )
            if gain := study.gain(runs, large):
                found.append(Comparison(runs, large, gain))

    def distance(pair: Comparison) -> tuple[float, ...]:
        asked = pair.queued[0].settings[BATCH], pair.queued[0].settings[MEMORY]
        ratios = (abs(math.log(ours / theirs)) for ours, theirs in zip(asked, _PAPERS, strict=True))
        return asked[1] != pair.large[0].settings[BATCH], sum(ratios)

    return sorted(found, key=distance)


def answer_tables(study: Study) -> list[Table]:
    if not (pairs := comparisons(study)):
        return []
    rows = []
    for pair in pairs:
        variant = study.label(pair.queued, _MAY_DIFFER | {*study.hyperparameters})
        mebibytes, seconds = zip(*pair.costs, strict=True)
        rows.append([
            Cell(", ".join(filter(None, [in_words(pair.queued), variant]))),
            Cell(in_words(pair.large)),
            *(score_cell(study.mean(runs)) for runs in [pair.queued, pair.large]),
            gain_cell(pair.gain),
            *(number_cell(value, ",.0f") for value in [*mebibytes, *seconds]),
        ])  # fmt: skip
    header = ["setting", "against", "score", "its score", "difference"]
    header += ["MiB", "its MiB", "training, s", "its training, s"]
    caption = (
        f"{pairs[0].sentence(study)} Runs are paired by seed and target. The 95% t-interval is "
        "the wider of those over seeds and over targets."
    )
    table = trimmed_table(f"{study.name}: does memory stand in for batch?", caption, header, rows)
    return [dataclasses.replace(table, is_printed=True)]
