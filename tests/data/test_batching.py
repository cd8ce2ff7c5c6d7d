import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mscl_jax.data.packing import PADDING_ROW, pack_by_length, round_up
from tests.helpers import assert_trees_close, encoded, make_trainer, packed, unpacked

TEXTS = st.lists(st.lists(st.integers(1, 99), max_size=70), min_size=1, max_size=30)


@given(texts=TEXTS, shards=st.integers(1, 4))
def test_packing_keeps_every_token_in_its_text(texts, shards):
    texts = texts + [[]] * (-len(texts) % shards)
    tokens = packed(texts, shards)
    assert [text.tolist() for text in unpacked(tokens)] == texts
    assert tokens.width >= max(map(len, texts))


@given(texts=TEXTS, shards=st.integers(1, 3), capacity=st.integers(10, 200))
def test_prediction_batches_cover_each_text_once(texts, shards, capacity):
    seen = []
    for rows, tokens in pack_by_length(encoded(texts), 70, shards, capacity):
        assert tokens.lengths.max() <= tokens.width
        pairs = zip(rows, unpacked(tokens), strict=True)
        seen += [(row, text.tolist()) for row, text in pairs if row != PADDING_ROW]
    assert sorted(seen) == list(enumerate(texts))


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
