import concurrent.futures
import threading

import numpy as np
import pytest

from mscl_jax.core.errors import RunError
from mscl_jax.data.tokenizers import ByteTokenizer
from mscl_jax.fitting.vector_cache import Shelf, VectorCache

TEXTS = [f"secret {number}" for number in range(600)]


def encode(texts):
    return ByteTokenizer(12).encode(texts)


def true_vectors(encoded):
    pieces = np.split(encoded.ids, encoded.starts[1:])
    return np.array([np.resize(ids[::-1], 3) / 7 for ids in pieces], np.float32)


def count_computed(folder, texts, before_each_chunk=lambda done: None):
    """Asks a new cache, as another run would, and checks its answer."""
    computed = []

    def vectorize(encoded):
        before_each_chunk(len(computed))
        computed.extend(encoded.lengths)
        return true_vectors(encoded)

    found = VectorCache(Shelf(folder, 3), vectorize).vectors(encode(texts))
    np.testing.assert_array_equal(found, true_vectors(encode(texts)))
    return len(computed)


def test_each_text_is_computed_once_and_none_is_stored(tmp_path):
    assert count_computed(tmp_path, TEXTS[:400] * 2) == 400
    assert count_computed(tmp_path, TEXTS[::-1]) == 200
    assert count_computed(tmp_path, TEXTS[::7]) == 0
    assert VectorCache(Shelf(tmp_path, 3), true_vectors).vectors(encode([])) == []
    stored = b"".join(path.read_bytes() for path in tmp_path.iterdir())
    assert b"secret" not in stored and encode(["secret"]).ids.tobytes() not in stored


def test_writers_that_overlap_lose_nothing(tmp_path):
    barrier = threading.Barrier(4)

    def write(start):
        return count_computed(tmp_path, TEXTS[start : start + 240], lambda _: barrier.wait(60))

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert list(pool.map(write, range(0, 480, 120))) == [240] * 4
    assert count_computed(tmp_path, TEXTS) == 0


@pytest.mark.parametrize(
    ("damage", "lost"),
    [
        (lambda content: b"", 600),
        (lambda content: content[:-30], 600),
        (lambda content: content[:4800] + bytes(len(content) - 4800), 600),
        (lambda content: content[:-1] + bytes([content[-1] ^ 1]), 1),
        (lambda content: content[8:16] + content[:8] + content[16:], 2),
    ],
)
def test_damage_is_a_miss_that_heals(damage, lost, tmp_path):
    count_computed(tmp_path, TEXTS)
    [path] = tmp_path.iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert 0 < count_computed(tmp_path, TEXTS) <= lost
    assert count_computed(tmp_path, TEXTS) == 0


def test_a_file_may_be_deleted_during_a_run(tmp_path):
    cache = VectorCache(Shelf(tmp_path, 3), true_vectors)
    for _ in range(2):
        expected = cache.vectors(encode(TEXTS))
    next(tmp_path.iterdir()).unlink()
    np.testing.assert_array_equal(cache.vectors(encode(TEXTS)), expected)


def test_an_interruption_keeps_the_work_so_far(tmp_path):
    def interrupt(done):
        if done:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        count_computed(tmp_path, TEXTS, interrupt)
    assert count_computed(tmp_path, TEXTS) == 600 - 256


def test_a_folder_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RunError, match="MSCL_CACHE_DIR"):
        count_computed(tmp_path / "file" / "vectors", TEXTS)


def test_a_part_that_its_reader_blanked_is_read_again(tmp_path):
    def blanking(encoded):
        return true_vectors(encoded) * [1, 1, np.nan]

    def read(columns, vectorize):
        return VectorCache(Shelf(tmp_path, 3, columns), vectorize).vectors(encode(TEXTS))

    expected = true_vectors(encode(TEXTS))
    read(slice(1), blanking)
    np.testing.assert_array_equal(read(slice(1, 2), pytest.fail), expected[:, 1:2])
    np.testing.assert_array_equal(read(slice(2, 3), true_vectors), expected[:, 2:])
    np.testing.assert_array_equal(read(slice(3), pytest.fail), expected)
