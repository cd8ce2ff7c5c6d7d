import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
import torch

from mscl_jax.core.types import Tokens
from mscl_jax.data.tokenizers import ByteTokenizer
from mscl_jax.encoders.cnn import CnnSpec
from mscl_jax.ops import max_pool
from tests.helpers import assert_trees_close, make_trainer, packed, with_gradient

BYTE_CNN = CnnSpec(256, embedding_size=12, widths=(2, 4, 8, 16, 32), filters=7, dropout=0)
WORD_CNN = CnnSpec(500, embedding_size=12, widths=(3, 4, 5), filters=7, dropout=0)
AWKWARD = [
    "",
    "a",
    "z" * 70,
    "abab" * 9,
    "Ünïcödé 日本語 " * 3,
    "\0\0\0",
    "over-long text, " * 99,
    "",
]


def byte_texts(texts):
    encoded = ByteTokenizer(200).encode(texts)
    return [ids.tolist() for ids in np.split(encoded.ids, encoded.starts[1:])]


def random_params(spec, seed=0):
    shapes = jax.eval_shape(spec.build().init, jax.random.key(0), Tokens.placeholder())["params"]
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda s: 0.2 * rng.standard_normal(s.shape, np.float32), shapes)


def dense_cnn(spec, params, texts):
    """The plain form: every window of a padded batch, and a masked maximum."""
    lengths = np.array([[len(text)] for text in texts])
    size = max(lengths.max(), *spec.widths)
    ids = np.array([text + [0] * (size - len(text)) for text in texts])
    vectors, pooled = params["embedding"][ids] * (np.arange(size) < lengths)[..., None], []
    for width in spec.widths:
        scores = jax.lax.conv_general_dilated(
            vectors,
            params[f"kernel_{width}"],
            [1],
            "VALID",
            dimension_numbers=("NWC", "WIO", "NWC"),
        )
        scores = jax.nn.relu(scores + params[f"bias_{width}"])
        is_window = np.arange(scores.shape[1]) <= np.maximum(lengths - width, 0)
        pooled.append(jnp.where(is_window[..., None], scores, -jnp.inf).max(axis=1))
    return jnp.concatenate(pooled, axis=1)


@pytest.fixture(params=["byte_cnn", "byte_cnn as on an accelerator", "word_cnn"])
def spec(request, monkeypatch):
    if "accelerator" in request.param:

        def as_on_a_tpu(*arguments, default, **branches):
            return branches.get("tpu", default)(*arguments)

        monkeypatch.setattr(jax.lax, "platform_dependent", as_on_a_tpu)
        # Or one platform's trace would serve the other.
        monkeypatch.setattr(max_pool, "_search", max_pool._search.__wrapped__)
    return WORD_CNN if request.param == "word_cnn" else BYTE_CNN


@pytest.mark.parametrize("shards", [1, 4])
def test_fast_and_dense_forms_agree(spec, shards):
    rng = np.random.default_rng(shards)
    around_chunk_ends = [15, 16, 17, 31, 32, 33, 64, 65]
    texts = byte_texts(AWKWARD) + [
        rng.integers(spec.vocab_size, size=n).tolist() for n in around_chunk_ends
    ]
    params, tokens = random_params(spec), packed(texts, shards)
    fast = with_gradient(lambda p: spec.build().apply({"params": p}, tokens), params)
    dense = with_gradient(lambda p: dense_cnn(spec, p, texts), params)
    assert_trees_close(fast, dense, atol=1e-5)
    np.testing.assert_allclose(
        jax.jit(spec.build().apply)({"params": params}, tokens), dense[1], atol=1e-5
    )


def test_a_routed_text_meets_its_own_copy_of_the_weights(spec):
    texts, copies = byte_texts(AWKWARD), np.array([0, 2, 1, 1, 2, 0, 2, 1])
    stacked = jax.tree.map(lambda *all: np.stack(all), *[random_params(spec, k) for k in range(3)])

    def dense(stacked):
        return jax.vmap(lambda p: dense_cnn(spec, p, texts))(stacked)[copies, np.arange(8)]

    routed = with_gradient(lambda p: spec.encode_routed(p, packed(texts, 2), copies, None), stacked)
    assert_trees_close(routed, with_gradient(dense, stacked), atol=1e-5)


def test_the_dense_form_is_pytorchs_convolution():
    params, (text,) = random_params(BYTE_CNN), byte_texts(["A text longer than the widest filter."])
    vectors, expected = torch.tensor(params["embedding"][text].T), []
    for width in BYTE_CNN.widths:
        kernel, bias = (
            torch.tensor(params[f"kernel_{width}"].T),
            torch.tensor(params[f"bias_{width}"]),
        )
        expected += torch.conv1d(vectors, kernel, bias).relu().amax(dim=1).tolist()
    np.testing.assert_allclose(dense_cnn(BYTE_CNN, params, [text])[0], expected, atol=1e-5)


@pytest.mark.parametrize(("platform", "convolves"), [("cpu", False), ("cuda", True), ("tpu", True)])
def test_only_accelerators_convolve_and_none_does_so_backwards(platform, convolves):
    tokens = packed(byte_texts(AWKWARD))
    gradient = jax.jit(jax.grad(lambda p: BYTE_CNN.build().apply({"params": p}, tokens).sum()))
    lowered = gradient.trace(random_params(BYTE_CNN)).lower(lowering_platforms=(platform,))
    assert lowered.as_text().count("stablehlo.convolution") == convolves * len(BYTE_CNN.widths)


@pytest.mark.parametrize(("platform", "scatters"), [("cuda", True), ("tpu", False)])
def test_a_tpu_scatters_no_gradient(platform, scatters):
    tokens, params = packed(byte_texts(AWKWARD)), random_params(BYTE_CNN)

    gradient = jax.jit(jax.grad(lambda p: BYTE_CNN.build().apply({"params": p}, tokens).sum()))
    text = gradient.trace(params).lower(lowering_platforms=(platform,)).as_text()
    written = re.findall(r'"stablehlo.scatter".*?\}\) : \(tensor<(\w+)>', text, re.DOTALL)
    # Only the table of responses has a row for each of 256 bytes and the blank.
    assert written and any("x257x" in shape for shape in written) == scatters


def test_short_texts_do_not_pay_for_the_longest_allowed(encoder_flags):
    def tokens(max_length):
        return (
            make_trainer(encoder_flags["byte_cnn"] | {"encoder.max_length": max_length})
            .batches[0]
            .tokens
        )

    def scratch_bytes(tokens):
        tokens = jax.tree.map(lambda stacked: stacked[0], tokens)
        lowered = jax.jit(BYTE_CNN.build().apply).lower({"params": random_params(BYTE_CNN)}, tokens)
        return lowered.compile().memory_analysis().temp_size_in_bytes

    assert scratch_bytes(tokens(1000)) == scratch_bytes(tokens(100))


def test_the_baseline_has_twice_the_filters(encoder_flags):
    def filters(settings):
        return make_trainer(encoder_flags["word_cnn"] | settings).encoder.spec.filters

    assert filters({"method": "gen"}) == filters({"cnn.double_baseline": False}) == 6
    assert filters({"method": "adv"}) == 12


def test_bytes_are_cut_at_the_limit_even_within_a_character():
    assert byte_texts(["é" * 150, "\ud83d!"]) == [[0xC3, 0xA9] * 100, list(b"?!")]
