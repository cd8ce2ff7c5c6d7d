"""Which texts a run uses, and how they are split."""

import dataclasses
import enum

from mscl_jax.core import roles
from mscl_jax.core.errors import require
from mscl_jax.core.roles import Trait
from mscl_jax.data.label_map import parse_label_map


class Protocol(enum.StrEnum):
    """Which domains may be sources. The last two read a domain as `language/product`."""

    CD = enum.auto()  # Every other domain.
    CL = enum.auto()  # Other languages, the same product.
    CLCD = enum.auto()  # Other languages, other products.


@dataclasses.dataclass(slots=True)
class DataConfig:
    # A named corpus, or tfds:NAME; empty when `path` is your own data.
    corpus: str = roles.data("", Trait.DATA_SET)
    # A table, a folder, a glob, or a named corpus's archive.
    path: str = roles.data("", Trait.DATA_SET, Trait.FREE)
    target: str = roles.data("", Trait.SPLIT)  # The held-out domains, separated by commas.
    # The domains to train on; by default, all that the protocol allows.
    sources: str = roles.data("")
    protocol: Protocol = roles.data(Protocol.CD, Trait.DATA_SET)
    validation_fraction: float = roles.data(0.2)  # Of each domain that has no split of its own.
    # A source that is left out of training, and validates alone.
    validation_domain: str = roles.data("", Trait.VARIANT)
    # If set, only a fixed sample of at most so many texts validates.
    validation_size: int = roles.data(0)
    # Scores only the targets' test rows, and not all of them.
    test_split_only: bool = roles.data(False)
    # If set, only a fixed sample of so many target rows is used, and of the sources' test rows.
    test_size: int = roles.data(0)
    train_size: int = roles.data(0)  # If set, a sample of this many training texts in all.
    # The same as a share; `train_size` overrides it.
    train_fraction: float = roles.data(1.0, within=roles.UP_TO_ONE)
    sample_seed: int = roles.replicate(0, within=roles.ANY)  # Picks that sample.
    folds: int = roles.data(0, Trait.DATA_SET)  # If set, cross-validation within the sources.
    fold: int = roles.data(0, Trait.SPLIT)  # The fold to test on, from 0.
    positive_label: str = roles.data("")  # For `positive_f1`; by default, the later of two labels.
    include_title: bool = roles.data(False, Trait.READING)  # Puts a review's title before its text.
    # These six are found from the file if left empty.
    text_column: str = roles.data("", Trait.READING)
    label_column: str = roles.data("", Trait.READING)
    domain_column: str = roles.data("", Trait.READING)
    split_column: str = roles.data("", Trait.READING)
    encoding: str = roles.data("", Trait.READING)
    sheet: str = roles.data("", Trait.READING)
    # Allows labels or domains that differ only in case.
    case_sensitive_names: bool = roles.data(False, Trait.READING)
    # OLD:NEW pairs, separated by commas. Nothing after the colon drops the label's rows.
    label_map: str = roles.data("", Trait.READING)
    skip_damaged_lines: bool = roles.data(False, Trait.READING)  # And lists them.
    # If set, a row is two texts: this is the second.
    pair_column: str = roles.data("", Trait.READING)
    multi_label: bool = roles.data(False, Trait.READING)  # A text has several labels, or none.
    # What joins those in a cell, or `none`. Found from the file if left empty.
    label_separator: str = roles.data("", Trait.READING)
    weight_column: str = roles.data("", Trait.READING)  # How much each row counts in training.
    # As in Tan et al., a source's test rows select the model if it has no validation rows.
    borrow_test_rows: bool = roles.data(False, Trait.VARIANT)

    @property
    def has_no_labels(self) -> bool:
        return self.label_column == "none"

    def validate(self) -> None:
        require(bool(self.corpus or self.path), "Set data.path to your data, or data.corpus.")
        require(
            0 < self.validation_fraction < 1,
            f"data.validation_fraction must lie between 0 and 1, not {self.validation_fraction}.",
        )
        require(self.folds == 0 or self.folds > 1, "data.folds must be 2 or more, or 0 for none.")
        require(
            not (self.folds and self.validation_domain),
            "data.folds and data.validation_domain are two ways to hold out. Keep one.",
        )
        require(0 <= self.fold < max(self.folds, 1), "data.fold must be from 0 to data.folds - 1.")
        parse_label_map(self.label_map)
        require(
            self.multi_label or not self.label_separator,
            "data.label_separator needs --config.data.multi_label=true.",
        )


def comma_separated(names: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in names.split(",") if name.strip()))
