"""A mean over seeds or domains, with its spread."""

import dataclasses
import math
import statistics
from collections.abc import Iterable

_ROUNDING = 1e-12


@dataclasses.dataclass(frozen=True)
class Estimate:
    mean: float
    deviation: float | None  # Of the sample; one seed has none.
    count: int

    @classmethod
    def of(cls, values: Iterable[float]) -> "Estimate | None":
        sample = list(values)
        if not sample:
            return None
        deviation = statistics.stdev(sample) if len(sample) > 1 else None
        return cls(statistics.fmean(sample), deviation, len(sample))

    @property
    def margin(self) -> float | None:
        """Half the width of the mean's 95% interval, by Student's t. Equal values give none."""
        from scipy import special

        if self.deviation is None or self.deviation < _ROUNDING:
            return None
        return (
            float(special.stdtrit(self.count - 1, 0.975)) * self.deviation / math.sqrt(self.count)
        )

    @property
    def interval(self) -> tuple[float, float] | None:
        margin = self.margin
        return None if margin is None else (self.mean - margin, self.mean + margin)
