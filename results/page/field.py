"""The table of encoders on left-out sources, from which `mscl auto` has its order."""

import json
import statistics

from mscl_jax.studies.reports.cells import Cell, Table, share_cell
from results.page.studies import RECORDS

Scores = dict[str, float]  # By candidate.


def _corpora() -> dict[str, Scores]:
    return json.loads((RECORDS / "benchmarks" / "field.json").read_text())["corpora"]


def best_in_turn(corpora: list[Scores], count: int) -> list[str]:
    """Each is the candidate that adds most to the best score so far, over those corpora."""
    names, chosen = sorted(set().union(*corpora)), list[str]()
    for _ in range(count):
        gains = {
            name: sum(max(scores.get(n, 0) for n in [*chosen, name]) for scores in corpora)
            for name in names
        }
        chosen.append(max(gains, key=gains.__getitem__))
    return chosen


def table() -> Table:
    corpora = _corpora()
    english = [scores for scores in corpora.values() if "e5" in scores]
    others = [scores for scores in corpora.values() if "e5" not in scores]

    def mean(scores: list[float | None]) -> Cell:
        return Cell() if None in scores else share_cell(statistics.fmean(filter(None, scores)))

    rows = [
        [Cell(name), *(mean([scores.get(name) for scores in part]) for part in [english, others])]
        for name in sorted(english[0], key=lambda name: -sum(scores[name] for scores in english))
    ]
    every = list(corpora.values())
    for title, leaves_out in [("chosen on all corpora", False), ("chosen on the others", True)]:
        best = [
            [
                max(
                    scores.get(name, 0)
                    for name in best_in_turn(
                        [s for s in every if s is not scores or not leaves_out], 3
                    )
                )
                for scores in part
            ]
            for part in [english, others]
        ]
        rows.append([Cell(f"The best of three, {title}"), *(mean([*part]) for part in best)])
    header = ["Macro-F1 (%)", f"{len(english)} in English", f"{len(others)} in many languages"]
    return Table("", "", header, rows)
