"""Times an encoder on this machine before its weights are fetched, and estimates a run's time."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import math
import platform
import time
from collections.abc import Callable, Iterator, Sequence

import jax
import numpy as np

from mscl_jax.config.methods import Fitting
from mscl_jax.core.files import cache_folder, write_bytes
from mscl_jax.core.hardware import usable_cores
from mscl_jax.core.types import Tokens
from mscl_jax.data.examples import Examples
from mscl_jax.data.ngram_hashing import NgramTokenizer
from mscl_jax.data.packing import round_up
from mscl_jax.data.tokenizers import Encoded
from mscl_jax.encoders.base import EncoderSource, EncoderSpec
from mscl_jax.encoders.compute import Compute
from mscl_jax.fitting.setup import Setup
from mscl_jax.lowering.rounding import RoundedGraph
from mscl_jax.models.eight_bits import EncoderSession
from mscl_jax.models.linear import count_rows

_SAMPLED_TEXTS, _PROBED_TOKENS = 300, 2048
_SAME_SPEED = 1.3  # Within this ratio, the remembered figure stands, so that choices repeat.
_PADDING, _WORTH_HALVING = 1.15, 1.25
SECONDS_PER_WEIGHT = 2e-8  # To store one, roughly.
_READING_BYTES = 6e5  # For each unit of a layer: a batch's states, and the compiled programs.


@dataclasses.dataclass(frozen=True)
class Speed:
    """In seconds for one typical text, within a long file."""

    usual: float
    fastest: float
    precision: str  # That of `fastest`.
    size: int = 0  # Of a vector, or of the n-grams in a text.
    layers: int = 1
    weights: int = 0
    tokens: int = 0  # In a typical text.
    compiling: float = 0.0  # Seconds, for a layer of the forward pass.
    features: int = 0  # Of its vector, which may hold several states.


def measure(setup: Setup, encoder: EncoderSource, rows: Examples) -> Speed:
    sample, tokenizer = rows.texts[:_SAMPLED_TEXTS], encoder.tokenizer
    lengths = tokenizer.encode(sample).lengths
    if setup.method.fitter == Fitting.LINEAR:
        assert isinstance(tokenizer, NgramTokenizer)
        each = _seconds(lambda: list(count_rows(tokenizer, sample))) / (lengths.sum() + 1)
        seconds = 3 * _remembered(tokenizer.settings(), each) * (lengths.mean() + 10)
        return Speed(seconds, seconds, "auto", int(lengths.mean()))

    (spec, scale, size, layers, weights), compute = encoder.spec.probe(), setup.prediction_compute
    # A token's typical text is longer than the typical text.
    width = round_up(int(np.square(lengths.astype(float)).sum() / max(lengths.sum(), 1)), 1, 16)
    width = min(width, tokenizer.max_length)
    read = encoder.spec.readings * lengths.mean() + len(encoder.spec.added_ids)
    tokens = _PADDING * max(read, 1) * count_encoders(setup, rows)
    features = encoder.spec.vector_size if weights else size

    def timed(dtype: str) -> tuple[float, float]:
        typed = dataclasses.replace(spec, compute=dataclasses.replace(compute, dtype=dtype))
        each, compiling = _probe_seconds(typed, width, setup.chip.is_accelerator)
        return scale * tokens * each, scale * compiling / layers

    if setup.reads_in_int8(encoder.spec):
        seconds = scale * tokens / _PADDING * _rounded_probe_seconds(spec, width)  # It has none.
        return Speed(seconds, seconds, "auto", size, layers, weights, int(tokens), 0.0, features)
    usual, compiling = timed(compute.dtype)
    speed = Speed(usual, usual, "auto", size, layers, weights, int(tokens), compiling, features)
    halved = timed("bfloat16")[0] if compute == Compute(is_cpu=True) and weights else usual
    if halved * _WORTH_HALVING < usual:
        return dataclasses.replace(speed, fastest=halved, precision="bfloat16")
    return speed


def count_encoders(setup: Setup, rows: Examples) -> int:
    if setup.method.architecture.has_encoder_per_domain:
        return 1 + len(set(rows.domains))
    return 1 if setup.method.has_one_encoder else 2


@functools.cache
def _probe_seconds(spec: EncoderSpec, width: int, is_accelerator: bool) -> tuple[float, float]:
    """For a token, and to compile."""
    rows = max(_PROBED_TOKENS * (4 if is_accelerator else 1) // width, 1)
    tokens = Tokens(
        np.ones((1, rows * width), np.int32), np.full((1, rows), width, np.int32), width
    )
    module = spec.build()
    shapes = jax.eval_shape(module.init, jax.random.key(0), Tokens.placeholder())
    variables = jax.device_put(jax.tree.map(lambda v: np.full(v.shape, 0.01, v.dtype), shapes))
    start = time.perf_counter()
    with _uncached():
        apply = jax.jit(module.apply).lower(variables, tokens).compile()
    compiling = _remembered([repr(spec), width, "compiling"], time.perf_counter() - start)
    seconds = _seconds(lambda: jax.block_until_ready(apply(variables, tokens)))
    return _remembered([repr(spec), width], seconds / (rows * width)), compiling


@functools.cache
def _rounded_probe_seconds(spec: EncoderSpec, width: int) -> float:
    """For a token."""
    texts = Encoded.of([np.ones(width, np.int32)] * max(_PROBED_TOKENS // width, 1))
    shapes = jax.eval_shape(spec.build().init, jax.random.key(0), Tokens.placeholder())["params"]
    random = np.random.default_rng(0).random  # Products by equal weights would be made only once.
    params = jax.tree.map(lambda values: (random(values.shape, np.float32) - 0.5) / 10, shapes)
    session = EncoderSession(RoundedGraph(peaks=np.zeros(0)), spec, params)
    return _remembered(
        [repr(spec), width, "int8"], _seconds(lambda: session(texts)) / len(texts.ids)
    )


@contextlib.contextmanager
def _uncached() -> Iterator[None]:
    """A program that came from the cache next time would seem to compile in no time."""
    before = jax.config.values[name := "jax_persistent_cache_min_compile_time_secs"]
    jax.config.update(name, math.inf)
    try:
        yield
    finally:
        jax.config.update(name, before)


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


def reading_bytes(members: Sequence[Speed]) -> float:
    """For these networks to be loaded and to read texts, one after another."""
    layer_bytes = [_READING_BYTES * speed.size for speed in members if speed.weights]
    return sum(4 * speed.weights for speed in members) + max(layer_bytes, default=0)


def storing_seconds(members: list[Speed]) -> float:
    return 0.5 + sum(speed.weights for speed in members) * SECONDS_PER_WEIGHT


def reading_seconds(speed: Speed, texts: int, is_fastest: bool = True) -> float:
    """For a network to load and compile, and then to read so many texts."""
    starting = speed.weights * SECONDS_PER_WEIGHT + (0.6 * speed.layers if speed.weights else 0)
    return starting + texts * (speed.fastest if is_fastest else speed.usual) if texts else 0.0
