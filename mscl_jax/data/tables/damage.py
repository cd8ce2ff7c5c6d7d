"""What becomes of a damaged line: it stops the reading, or is skipped and listed."""

import dataclasses
import logging

from mscl_jax.errors import UserError

_logger = logging.getLogger(__name__)
_MOST_EXPLAINED = 10


@dataclasses.dataclass(frozen=True)
class Damage:
    name: str
    unit: str
    may_skip: bool
    skipped: dict[int, str]

    def found(self, number: int, problem: str, remedy: str) -> None:
        """Returns only if the line is to be skipped."""
        if not self.may_skip:
            raise UserError(
                f"{self.name}, {self.unit} {number}: {problem}. {remedy} To skip and list it, "
                "set --config.data.skip_damaged_lines=true (--skip-damaged-lines outside training)."
            )
        self.skipped[number] = problem

    def report(self) -> None:
        if not (numbers := sorted(self.skipped)):
            return
        lines = [f"{self.unit} {n}: {self.skipped[n]}" for n in numbers[:_MOST_EXPLAINED]]
        if others := numbers[_MOST_EXPLAINED:]:
            lines.append(f"and {self.unit}s {', '.join(map(str, others))}")
        _logger.warning(
            "%s: skipped %d damaged %ss.\n  %s",
            self.name, len(numbers), self.unit, "\n  ".join(lines),
        )  # fmt: skip
