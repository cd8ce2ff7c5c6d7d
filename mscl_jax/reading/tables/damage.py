"""What becomes of a damaged line: it stops the reading, or is skipped and listed."""

import dataclasses
import logging
import re

from mscl_jax.core.errors import UserError

_logger = logging.getLogger(__name__)
_MOST_EXPLAINED = 10


def flag_names(*fields: str) -> str:
    """How each command takes these fields of `data`."""
    short = " and ".join("--" + field.replace("_", "-") for field in fields)
    return f"{short} (for mscl train, {' and '.join(f'--config.data.{n}' for n in fields)})"


def refuse_stray_bytes(content: bytes, name: str) -> None:
    """UTF-8 with a few other bytes in it is in no encoding: any other would garble its accents."""
    text = content.decode(errors="surrogateescape")
    sound = content.decode(errors="ignore")
    accents = len(sound) - len(sound.encode("ascii", "ignore"))
    if accents >= len(text) - len(sound) and (stray := re.search("[\udc80-\udcff]", text)):
        line = len(re.findall("\r\n?|\n", text[: stray.start()])) + 1
        raise UserError(
            f"{name}, line {line}: the byte 0x{ord(stray[0]) & 0xFF:02X} is not UTF-8, though "
            "other text in the file is. Retype that character, and save the file as UTF-8. If it "
            f"is all in another encoding, name that in {flag_names('encoding')}."
        )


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
                "give --skip-damaged-lines (for mscl train, --config.data.skip_damaged_lines=true)."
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
