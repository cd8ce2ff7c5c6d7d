"""What a config field declares: its range, and the role that reports and resuming read."""

import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any, NamedTuple


class Role(enum.Enum):
    DATA = enum.auto()  # Says which texts a run gets. Each value has its own rows in a report.
    MODEL = enum.auto()  # Part of what is compared. Each value has its own rows too.
    TUNING = enum.auto()  # A hyper-parameter: validation picks among its values.
    REPLICATE = enum.auto()  # A seed: a report averages over its values.
    EXECUTION = enum.auto()  # How the work is done, which should change no conclusion.


class Trait(enum.Enum):
    FREE = enum.auto()  # It may change when a run resumes.
    DATA_SET = enum.auto()  # Runs that differ in it share no table.
    SPLIT = enum.auto()  # It gives a table its columns.
    READING = enum.auto()  # It changes what is read from the very same file.
    OF_A_METHOD = enum.auto()  # A method's own setting, which plain cross-entropy does not read.
    VARIANT = enum.auto()  # A row's label names it only when it is not the default.
    MAY_DIFFER_IN_A_GAIN = enum.auto()  # The gain then says so.
    BY_BATCH = enum.auto()  # A study changes it only to go with the batch size.


class Range(NamedTuple):
    words: str
    holds: Callable[[float], bool]


NOT_NEGATIVE = Range(
    "0 or more", lambda value: value >= 0
)  # A number's range unless it has another.
POSITIVE = Range("above 0", lambda value: value > 0)
ONE_OR_MORE = Range("1 or more", lambda value: value >= 1)
SHARE = Range("from 0 to 1", lambda value: 0 <= value <= 1)
BELOW_ONE = Range("at least 0, and below 1", lambda value: 0 <= value < 1)
UP_TO_ONE = Range("above 0, and at most 1", lambda value: 0 < value <= 1)
ANY = Range("a number", lambda _: True)


def setting(role: Role, default: Any, *traits: Trait, within: Range = NOT_NEGATIVE) -> Any:
    return dataclasses.field(default=default, metadata={"marks": {role, *traits}, "range": within})


def section(kind: type, *traits: Trait) -> Any:
    """A group of settings, each of which also has these traits."""
    return dataclasses.field(default_factory=kind, metadata={"marks": set(traits)})


data = functools.partial(setting, Role.DATA)
model = functools.partial(setting, Role.MODEL)
tuning = functools.partial(setting, Role.TUNING)
replicate = functools.partial(setting, Role.REPLICATE)
execution = functools.partial(setting, Role.EXECUTION)
