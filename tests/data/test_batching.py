import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mscl_jax.data.packing import PADDING_ROW, BatchShapes, Shape, round_up
from mscl_jax.data.prediction_batches import pack_by_length
from tests.helpers import assert_trees_close, encoded, make_trainer, packed, unpacked

TEXTS = st.lists(st.lists(st.integers(1, 99), max_size=70), min_size=1, max_size=30)
KINDS = st.sampled_from([(False, False), (True, False), (True, True)])


@given(texts=TEXTS, shards=st.integers(1, 4))
def test_packing_keeps_every_token_in_its_text(texts, shards):
    texts = texts + [[]] * (-len(texts) % shards)
    tokens = packed(texts, shards)
    assert [text.tolist() for text in unpacked(tokens)] == texts
    assert tokens.width >= max(map(len, texts))


@given(texts=TEXTS, shards=st.integers(1, 3), capacity=st.integers(10, 200), how=KINDS)
def test_prediction_batches_cover_each_text_once(texts, shards, capacity, how):
    seen = []
    for rows, tokens in pack_by_length(encoded(texts), 70, shards, capacity, *how):
        assert tokens.lengths.max() <= tokens.width
        pairs = zip(rows, unpacked(tokens), strict=True)
        seen += [(row, text.tolist()) for row, text in pairs if row != PADDING_ROW]
    assert sorted(seen) == list(enumerate(texts))


def test_an_accelerator_predicts_in_three_aligned_shapes():
    texts = encoded([[1] * length for length in range(1, 181)] * 40)
    batches = [tokens for _, tokens in pack_by_length(texts, 180, 1, 8192, True, True)]
    assert {(t.ids.shape[1], t.width) for t in batches} == {(8192, 16), (8192, 64), (8192, 184)}


def test_short_texts_fill_their_batches_at_the_least_width():
    texts = encoded([[1] * 16] * 64)
    batches = [tokens for _, tokens in pack_by_length(texts, 180, 1, 512, True, least_width=64)]
    assert [(t.lengths.sum(), t.width) for t in batches] == [(512, 64)] * 2


def test_a_shape_is_compiled_only_if_it_saves_more_than_it_costs():
    small, middle, wide = Shape(512, 32), Shape(544, 32), Shape(1024, 16)
    uses = {small: 100, middle: 100, wide: 1}

    def planned(compile_tokens):
        return BatchShapes(16, compile_tokens=compile_tokens).worth_compiling(uses, rows=16)

    assert planned(3000) == {small: small, middle: middle, wide: wide}
    assert planned(3300) == {small: middle, middle: middle, wide: wide}  # 100 x 32 of padding.
    assert set(planned(200_000).values()) == {Shape(1024, 32)}


def test_the_sizes_are_few_and_waste_little():
    sizes = range(1025, 4097)
    rungs = [round_up(size, 8, 64) for size in sizes]
    assert len(set(rungs)) == 16
    assert all(size <= rung <= size * 1.125 for size, rung in zip(sizes, rungs, strict=True))


def test_an_epoch_holds_each_example_once_and_the_next_is_reshuffled(tiny_flags):
    settings = tiny_flags | {"train.batch_size": 7, "train.accumulation_steps": 3}
    batches = make_trainer(settings, devices=4).batches
    assert batches.steps_per_epoch == 5
    epochs = np.array([batches.rows(step) for step in range(10)]).reshape(2, -1)
    for rows in epochs:
        assert sorted(rows[rows != PADDING_ROW]) == list(range(96))
    assert (epochs[0] != epochs[1]).any()


def test_a_batch_depends_on_the_seed_and_step_alone(tiny_flags):
    def texts(batches, step):
        batch = jax.tree.map(lambda stacked: stacked[0], batches[step])
        return [text.tolist() for text in unpacked(batch.tokens) if len(text)]

    settings = tiny_flags | {"train.batch_size": 10}
    walked, fresh = make_trainer(settings).batches, make_trainer(settings).batches
    assert_trees_close([walked[step] for step in range(25)][23], fresh[23], atol=0)
    assert texts(make_trainer(settings, devices=8).batches, 23) == texts(fresh, 23)
    assert texts(make_trainer(settings | {"seed": 1}).batches, 23) != texts(fresh, 23)
