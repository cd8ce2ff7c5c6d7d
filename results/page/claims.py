"""The papers' claims of a gain, and what the records make of each."""

import dataclasses
from typing import Any

from mscl_jax.studies.reports.estimates import Estimate
from results.page.studies import Arm, gain, published_gain, schedules

LEAST_SEEDS = 3


@dataclasses.dataclass(frozen=True)
class Claim:
    title: str
    published: float
    measured: Estimate
    seeds: int

    @property
    def verdict(self) -> str:
        if self.seeds < LEAST_SEEDS or not (interval := self.measured.interval):
            return "undecided"
        low, high = interval
        if low > 0:
            return "held, but smaller" if high < self.published else "held"
        return "did not hold" if high < self.published else "undecided"


def _claimed() -> list[tuple[str, str, str, str, dict[str, Any]]]:
    """A title, the study, the method, what it is said to beat, and under what condition."""
    few = "60 reviews, released head, {} schedule"
    return [
        ("PHEME, released head", "released_pheme", "scl_memory", "erm", {}),
        *(
            (few.format(name), "released_fewshot", "scl_memory", "erm", on)
            for name, on in schedules().items()
        ),
        ("Webis books, released head", "small_webis/webis, cl", "scl_memory", "erm", {}),
        ("Webis clcd, released head", "small_webis/webis, clcd", "scl_memory", "erm", {}),
        ("PHEME", "small_pheme", "scl_memory", "erm", {}),
        ("PHEME", "small_pheme", "scl_memory", "scl", {}),
        ("PHEME", "small_pheme", "scl_memory", "intra", {}),
        ("PHEME", "small_pheme", "scl_memory", "mmd", {}),
        ("PHEME", "small_pheme", "scl_memory", "adv", {}),
        ("Amazon", "small_amazon", "scl_memory", "erm", {}),
        ("60 reviews", "small_fewshot", "scl_memory", "erm", {"data.train_size": 60}),
        ("300 reviews", "small_fewshot", "scl_memory", "erm", {"data.train_size": 300}),
        ("Languages", "small_langid", "cond_d", "erm", {}),
        ("Languages", "small_langid", "gen_dg", "erm", {}),
        ("FDU-MTL", "small_fdu_mtl", "cond_d", "erm", {}),
        ("FDU-MTL", "small_fdu_mtl", "gen_dg", "erm", {}),
    ]


def claims() -> list[Claim]:
    found = []
    for title, folder, method, rival, condition in _claimed():
        arms = Arm.of(folder, method, condition), Arm.of(folder, rival, condition)
        published, measured = published_gain(*arms), gain(*arms)
        assert published is not None and measured is not None, title
        seeds = len(arms[0].study.paired_seeds(arms[0].runs, arms[1].runs))
        found.append(Claim(f"{title}: {method} over {rival}", published, measured, seeds))
    return found
