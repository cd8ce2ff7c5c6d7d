"""Runs the lines on a model's card."""

import contextlib
import re


def card_code(folder, texts):
    (code,) = re.findall(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.DOTALL)
    return re.sub("(?m)^texts = .*", lambda _: f"texts = {texts!a}", code)


def run_card(folder, texts):
    """Returns the variables that the lines leave."""
    with contextlib.chdir(folder):
        exec(card_code(folder, texts), variables := {})
    return variables
