"""Times an encoder on this machine before its weights are fetched, and estimates a run's time."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import platform
import time
from collections.abc import Callable

import jax
import numpy as np

from mscl_jax.config.train import Tuning
from mscl_jax.data.examples import Examples
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.packing import round_up
from mscl_jax.encoders.base import EncoderSource, EncoderSpec
from mscl_jax.encoders.compute import Compute
from mscl_jax.encoders.config import NgramTraining, Pooling
from mscl_jax.encoders.pretrained import TransformerSpec
from mscl_jax.inference.linear import count_rows
from mscl_jax.methods import is_fitted_at_once
from mscl_jax.runtime.files import cache_folder, write_bytes
from mscl_jax.runtime.hardware import usable_cores
from mscl_jax.training.setup import Setup
from mscl_jax.types import Tokens

_SAMPLED_TEXTS, _PROBED_LAYERS, _PROBED_TOKENS = 300, 2, 2048
_SAME_SPEED = 1.3  # Within this ratio, the remembered figure stands, so that choices repeat.
_PADDING, _WORTH_HALVING = 1.15, 1.25
# The rest are rough, and were fitted to runs on a CPU. A race corrects them where they are low.
_BACKWARD = {Tuning.FULL: 4.2, Tuning.LORA: 3.2}  # A step's time, in forward passes.
_RUN_SECONDS, _ROW_SECONDS = 0.2, 6e-5  # To start a run, and to hash and split a row.
_COMPILING_SECONDS, _ACCELERATOR_COMPILING_SECONDS = 2.5, 8.0  # For a layer of a train step.
_SECONDS_PER_WEIGHT, _SECONDS_PER_PRODUCT = 2e-8, 1.5e-8  # To store one; and in a solver.


@dataclasses.dataclass(frozen=True)
class Speed:
    """In seconds for one typical text, within a long file."""

    usual: float
    fastest: float
    precision: str  # That of `fastest`.
    size: int = 0  # Of a vector, or of the n-grams in a text.
    layers: int = 1
    weights: int = 0


def measure(setup: Setup, encoder: EncoderSource, rows: Examples) -> Speed:
    sample, tokenizer = rows.texts[:_SAMPLED_TEXTS], encoder.tokenizer
    lengths = tokenizer.encode(sample).lengths
    if is_fitted_at_once(setup.config):
        assert isinstance(tokenizer, NgramTokenizer)
        each = _seconds(lambda: list(count_rows(tokenizer, sample))) / (lengths.sum() + 1)
        seconds = 3 * _remembered(tokenizer.settings(), each) * (lengths.mean() + 10)
        return Speed(seconds, seconds, "auto", int(lengths.mean()))

    spec, compute = encoder.spec, setup.prediction_compute
    # A token's typical text is longer than the typical text.
    width = round_up(int(np.square(lengths.astype(float)).sum() / max(lengths.sum(), 1)), 1, 16)
    width, layers = min(width, tokenizer.max_length), 1
    if isinstance(spec, TransformerSpec):
        layers, weights = (
            spec.layers,
            spec.token_operations // 2 + spec.vocab_size * spec.hidden_size,
        )
        # A few layers show the speed, and compile sooner.
        spec = dataclasses.replace(
            spec,
            layers=min(layers, _PROBED_LAYERS),
            vocab_size=8,
            pooling=Pooling.MEAN,
            mask_id=None,
        )
        size, scale = spec.hidden_size, layers / spec.layers
    else:
        size, scale, weights = 0, 1.0, 0
    scale *= _PADDING * max(lengths.mean(), 1) * _encoders(setup, rows)

    def text_seconds(dtype: str) -> float:
        own = dataclasses.replace(spec, compute=dataclasses.replace(compute, dtype=dtype))
        return scale * _token_seconds(own, width, setup.chip.is_accelerator)

    usual = text_seconds(compute.dtype)
    halved = text_seconds("bfloat16") if compute == Compute(is_cpu=True) and weights else usual
    if halved * _WORTH_HALVING < usual:
        return Speed(usual, halved, "bfloat16", size, layers, weights)
    return Speed(usual, usual, "auto", size, layers, weights)


def _encoders(setup: Setup, rows: Examples) -> int:
    if setup.method.architecture.has_encoder_per_domain:
        return 1 + len(set(rows.domains))
    return 1 if setup.method.has_one_encoder else 2


@functools.cache
def _token_seconds(spec: EncoderSpec, width: int, is_accelerator: bool) -> float:
    rows = max(_PROBED_TOKENS * (4 if is_accelerator else 1) // width, 1)
    tokens = Tokens(
        np.ones((1, rows * width), np.int32), np.full((1, rows), width, np.int32), width
    )
    module = spec.build()
    shapes = jax.eval_shape(module.init, jax.random.key(0), Tokens.placeholder())
    variables = jax.device_put(jax.tree.map(lambda v: np.full(v.shape, 0.01, v.dtype), shapes))
    apply = jax.jit(module.apply).lower(variables, tokens).compile()
    seconds = _seconds(lambda: jax.block_until_ready(apply(variables, tokens)))
    return _remembered([repr(spec), width], seconds / (rows * width))


def _seconds(work: Callable[[], object]) -> float:
    times = []
    for _ in range(2):  # The first finds its memory cold.
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def _remembered(subject: object, seconds: float) -> float:
    machine = [platform.node(), usable_cores(), jax.devices()[0].device_kind]
    path = (
        cache_folder("speeds") / hashlib.sha256(repr([machine, subject]).encode()).hexdigest()[:24]
    )
    with contextlib.suppress(OSError, ValueError):
        if 1 / _SAME_SPEED < (earlier := float(path.read_bytes())) / seconds < _SAME_SPEED:
            return earlier
    with contextlib.suppress(OSError):
        write_bytes(path, json.dumps(seconds).encode())
    return seconds


def run_seconds(setup: Setup, speed: Speed, rows: float, classes: int) -> float:
    """Of one run on so many rows, apart from a frozen encoder's reading of them."""
    config, train = setup.config, setup.config.train
    seconds = _RUN_SECONDS + rows * _ROW_SECONDS
    if is_fitted_at_once(config):
        machines = (
            0 if config.ngrams.training == NgramTraining.COUNTING else classes - (classes == 2)
        )
        solving = machines * (rows * speed.size * 3 + config.ngrams.buckets) * _SECONDS_PER_PRODUCT
        return (
            seconds
            + rows * speed.usual
            + solving
            + config.ngrams.buckets * classes * _SECONDS_PER_WEIGHT
        )
    if train.head_cost:
        return seconds + rows * speed.size * (classes + 10) * _SECONDS_PER_PRODUCT
    passes = train.max_steps * train.batch_size * train.accumulation_steps or rows * train.epochs
    each = _ACCELERATOR_COMPILING_SECONDS if setup.chip.is_accelerator else _COMPILING_SECONDS
    if train.tuning == Tuning.FROZEN:
        return seconds + 2 * each + passes * _ROW_SECONDS
    compiling = each * (speed.layers + 3) + speed.weights * _SECONDS_PER_WEIGHT
    return seconds + compiling + passes * speed.usual * _BACKWARD[train.tuning]


def storing_seconds(members: list[Speed]) -> float:
    return 0.5 + sum(own.weights for own in members) * _SECONDS_PER_WEIGHT


def reading_seconds(speed: Speed, texts: int, is_fastest: bool = True) -> float:
    """For a network to load and compile, and then to read so many texts."""
    starting = speed.weights * _SECONDS_PER_WEIGHT + (0.6 * speed.layers if speed.weights else 0)
    return starting + texts * (speed.fastest if is_fastest else speed.usual) if texts else 0.0
