"""The logged throughput, by a clock that the test moves."""

import types

import numpy as np

from mscl_jax.fitting import fitted
from mscl_jax.fitting.training import compiled_step, monitor
from mscl_jax.fitting.training.metrics_log import read_log
from tests import helpers


def test_it_counts_the_steps_time_and_neither_compiling_nor_validation(
    encoder_flags, tmp_path, monkeypatch
):
    clock = types.SimpleNamespace(now=0.0)
    clock.perf_counter = lambda: clock.now

    def taking(seconds, function):
        def slow(*arguments):
            clock.now += seconds
            return function(*arguments)

        return slow

    def timer(*_):
        """Each step ends two seconds after it is started."""
        submit = taking(2, lambda *_: types.SimpleNamespace(result=lambda end=clock.now: end))
        return types.SimpleNamespace(submit=submit, shutdown=lambda **_: None)

    monkeypatch.setattr(monitor, "ThreadPoolExecutor", timer)
    for module in [monitor, compiled_step]:
        monkeypatch.setattr(module, "time", clock)
    step = compiled_step.CompiledStep
    monkeypatch.setattr(step, "_lowered", taking(1000, step._lowered))
    monkeypatch.setattr(fitted, "score_validation", taking(500, fitted.score_validation))
    assert helpers.train(tmp_path, encoder_flags["word_cnn"] | {"train.log_every": 1}) == 0
    rates = [row["examples_per_second"] for row in read_log(tmp_path)]
    np.testing.assert_allclose(rates, [16 / 2] * 12)
