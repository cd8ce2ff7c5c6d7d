"""What is in a run folder."""

import json

import safetensors.numpy

from mscl_jax.fitting.training.checkpoints import Checkpoints
from tests.helpers.training import make_trainer


def results(folder):
    return json.loads((folder / "results.json").read_text())


def logged(folder):
    """The rows of metrics.jsonl, without their timing and memory."""
    rows = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    costs = {"examples_per_second", "step_mebibytes"}
    return [{k: v for k, v in row.items() if k not in costs} for row in rows]


def weights(folder):
    loaded = safetensors.numpy.load_file(folder / "model" / "model.safetensors")
    return {name: value.tobytes() for name, value in loaded.items()}


def saved_steps(folder):
    return sorted(int(path.name) for path in folder.glob("checkpoints/*") if path.name.isdigit())


def last_state(folder, flags, config="quickstart"):
    abstract = make_trainer(flags, 1, str(config)).compiled.abstract_state
    return Checkpoints(folder / "checkpoints", abstract).resume()[1]


def damage(checkpoint, how):
    if how == "checksum":
        (record,) = checkpoint.glob("record/*.json")
        record.write_text(json.dumps(json.loads(record.read_text()) | {"checksum": 1}))
        return
    change = {
        "flip": lambda content: bytes(byte ^ (at % 500 == 250) for at, byte in enumerate(content)),
        "truncate": lambda content: content[: len(content) // 2],
        "empty every file": lambda _: b"",
    }[how]
    for path in checkpoint.glob("**/*" if how == "empty every file" else "state/**/d/*"):
        if path.is_file():
            path.write_bytes(change(path.read_bytes()))


def assert_same_run(folder, expected):
    assert weights(folder) == weights(expected)
    assert results(folder) == results(expected)
    assert logged(folder) == logged(expected)


def zero_the_middle(path):
    content = bytearray(path.read_bytes())
    start, end = len(content) // 10, len(content) * 3 // 4
    content[start:end] = bytes(end - start)
    path.write_bytes(content)
