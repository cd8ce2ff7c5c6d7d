"""Which texts a run uses, and how they are split."""

import dataclasses
import enum

from mscl_jax.data.tables.table import TableOptions
from mscl_jax.errors import require


class Protocol(enum.StrEnum):
    """Which domains may be sources. The last two read a domain as `language/product`."""

    CD = enum.auto()  # Every other domain.
    CL = enum.auto()  # Other languages, the same product.
    CLCD = enum.auto()  # Other languages, other products.


@dataclasses.dataclass(slots=True)
class DataConfig:
    corpus: str = ""  # A named corpus, or tfds:NAME; empty when `path` is your own data.
    path: str = ""  # A table, a folder, or a named corpus's archive.
    target: str = ""  # The held-out domains, separated by commas.
    sources: str = ""  # The domains to train on; by default, all that the protocol allows.
    protocol: Protocol = Protocol.CD
    validation_fraction: float = 0.2  # Of each domain that has no split of its own.
    validation_domain: str = ""  # A source that is left out of training, and validates alone.
    validation_size: int = 0  # If set, only a fixed sample of at most so many texts validates.
    test_split_only: bool = False  # Scores only the targets' test rows, and not all of them.
    train_size: int = 0  # If set, a sample of this many training texts in all.
    train_fraction: float = 1.0  # The same as a share; `train_size` overrides it.
    sample_seed: int = 0  # Picks that sample.
    folds: int = 0  # If set, cross-validation within the sources.
    fold: int = 0  # The fold to test on, from 0.
    positive_label: str = ""  # For `positive_f1`; by default, the later of two labels.
    include_title: bool = False  # Puts a review's title before its text.
    text_column: str = ""  # These six are found from the file if left empty.
    label_column: str = ""
    domain_column: str = ""
    split_column: str = ""
    encoding: str = ""
    sheet: str = ""
    case_sensitive_names: bool = False  # Allows labels or domains that differ only in case.

    def table_options(self) -> TableOptions:
        names = [field.name for field in dataclasses.fields(TableOptions)]
        return TableOptions(**{name: getattr(self, name) for name in names})

    def validate(self) -> None:
        require(bool(self.corpus or self.path), "Set data.path to your data, or data.corpus.")
        require(
            0 < self.validation_fraction < 1,
            f"data.validation_fraction must lie between 0 and 1, not {self.validation_fraction}.",
        )
        for name in ["train_size", "validation_size"]:
            require(getattr(self, name) >= 0, f"data.{name} must not be negative.")
        require(0 < self.train_fraction <= 1, "data.train_fraction must be above 0, and at most 1.")
        require(self.folds == 0 or self.folds > 1, "data.folds must be 2 or more, or 0 for none.")
        require(
            not (self.folds and self.validation_domain),
            "data.folds and data.validation_domain are two ways to hold out. Keep one.",
        )
        require(0 <= self.fold < max(self.folds, 1), "data.fold must be from 0 to data.folds - 1.")


def comma_separated(names: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in names.split(",") if name.strip()))
