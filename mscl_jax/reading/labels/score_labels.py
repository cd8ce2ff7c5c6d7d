"""Labels that measure something, of which each value would become a class."""

from collections.abc import Collection, Mapping
from typing import Any

from mscl_jax.core.errors import UserError
from mscl_jax.data.names import number_in
from mscl_jax.reading.labels.placeholders import is_placeholder
from mscl_jax.reading.tables.table import flags_for

_MOST_STEPS = 21  # Of a rating: half points from 0 to 10.
_FEWEST_SCORES = 6


def refuse_scores(places: Mapping[str, Any], rows: int, real: Collection[str]) -> None:
    """`places` says where each label first occurs. One `real` number shows that they are codes."""
    names = [name for name in places if not is_placeholder(name)]
    numbers = [number for number in map(number_in, names) if number is not None]
    if len(numbers) < max(len(names), _FEWEST_SCORES):
        return
    if any(name in real for name in names if not _is_whole(name)) or set(names) <= set(real):
        return
    are_many, seldom_repeat = len(names) > _MOST_STEPS, len(names) > rows / 2
    if all(map(_is_whole, names)):
        # Numbered classes leave few gaps, even with one example each.
        has_gaps = max(numbers) - min(numbers) > 2 * len(names)
        are_scores = are_many and seldom_repeat and has_gaps and not set(names) & set(real)
    else:
        are_scores = are_many or seldom_repeat
    if are_scores:
        example = next((name for name in names if not _is_whole(name)), names[0])
        raise UserError(
            f"{places[example]}: the labels look like scores: {len(names):,} different numbers "
            f"from {min(numbers):g} to {max(numbers):g}, and each would be a class. Make classes "
            "of them: put them into a few ranges, such as low and high, in a new column "
            f"(pandas.cut does this), and name it in {flags_for('label')}. If they are the codes "
            f"of classes, set data.label_map to '{example}:{example}'."
        )


def _is_whole(name: str) -> bool:
    return (number_in(name) or 0.0).is_integer()
