"""Keeps the joint of a pair out of single texts, so that nothing downstream splits one."""

from mscl_jax.data.examples import JOINT


class SpacedText(str):
    """A text whose joints became spaces. A run's hash of its data is of the text as it was read."""

    as_read: str


def as_single(text: str) -> str:
    if JOINT not in text:
        return text
    spaced = SpacedText(text.replace(JOINT, " "))
    spaced.as_read = text
    return spaced
