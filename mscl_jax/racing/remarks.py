"""What a user should know of a race's winner before trusting it."""

import numpy as np

from mscl_jax.racing.choosing import Judge
from mscl_jax.racing.verdict import Winner

_LEAST_SKILL = 0.25  # Of the way from guessing to a perfect score.


def remarks(winner: Winner, judge: Judge, score: float, has_descriptions: bool) -> list[str]:
    """`score` is what it is expected to reach on a new domain."""
    notes, (leader, *_) = [], winner.mix.members
    if (guessed := _guessing(winner, judge)) + _LEAST_SKILL * (1 - guessed) > score:
        remedy = "" if has_descriptions else "--descriptions, "
        notes.append(
            f"Even the best model is poor on domains that it has not seen: it scores {score:.0%}, "
            f"where guessing scores {guessed:.0%}. Try {remedy}a larger budget, or labelled rows "
            "from more domains."
        )
    members = [entry.name for entry in winner.mix.members]
    others = [entry for entry in winner.finalists if entry.name not in members]
    if tied := judge.ties_with(leader, others):
        notes.append(
            f"{leader.name} is tied with {'; '.join(entry.name for entry in tied)}. Chance alone "
            "could give the gap between their left-out scores."
        )
    total = len(judge.sources.rows)
    notes += [
        f"{entry.name} is {entry.kept_folds} models that answer together, each trained without "
        "one fold. A new race with a larger budget could train just one, to predict faster."
        for entry in winner.mix.members
        if entry.kept_folds
    ]
    return notes + [
        f"{entry.name} learnt from {entry.rows} of the {total} source rows. More would need a "
        "larger budget, or more memory."
        for entry in winner.mix.members
        if entry.rows < total
    ]


def _guessing(winner: Winner, judge: Judge) -> float:
    """The better of the commonest label, and the winner's answers given to the wrong rows."""
    sources, logits = judge.sources, winner.mix.logits(winner.rows)
    constant = np.tile(sources.task.commonest_logits(sources.rows.labels), (len(logits), 1))
    shuffled = np.random.default_rng(0).permutation(logits)
    return max(sources.score(guesses, judge.metric) for guesses in [constant, shuffled])
