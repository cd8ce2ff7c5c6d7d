import numpy as np

from mscl_jax.lowering.graph import Graph
from mscl_jax.lowering.rounding import GaugedGraph, RoundedGraph
from tests.helpers.graphs import session_of

RNG = np.random.default_rng(0)
KERNELS = RNG.normal(size=(2, 64, 32)).astype(np.float32)
TABLES = RNG.normal(size=(2, 40, 64)).astype(np.float32)
for table, kernel, channel in zip(TABLES, KERNELS, [50, 61], strict=True):
    table[:, channel], kernel[channel] = 2000, kernel[channel] / 1000  # As in DeBERTa.
EXACT = np.concatenate(TABLES @ KERNELS)


def products(graph, tables=TABLES, rows=range(40)):
    ids = graph.input("ids", "rows")
    pairs = zip(tables, KERNELS, strict=True)
    made = [graph.by_weights(graph.constant(table).take(ids), kernel) for table, kernel in pairs]
    graph.output("made", graph.concatenate(made), "rows", "size")
    if isinstance(graph, GaugedGraph):
        graph.output("peaks", graph.peaks(), "channels")
    return session_of(graph).run(None, {"ids": np.array(rows)})


def test_an_outlying_channel_does_not_drown_the_others():
    _, peaks = products(GaugedGraph())
    np.testing.assert_array_equal(peaks[:128], abs(TABLES).max(axis=1).ravel())
    found, unaided = (
        np.std(products(RoundedGraph(given))[0] - EXACT) / EXACT.std()
        for given in [peaks, 0 * peaks]
    )
    assert 1e-4 < found < 0.02 and unaided > 0.5


def test_a_token_is_rounded_as_it_would_be_alone():
    tables, peaks = TABLES.copy(), products(GaugedGraph())[1]
    tables[:, 1] *= 1000
    tables[:, 2] = 0
    (together,), (alone,) = (products(RoundedGraph(peaks), tables, r) for r in [[0, 1, 2], [0]])
    np.testing.assert_allclose(together[::3], alone, atol=1e-5)
    np.testing.assert_allclose(together[2::3], 0, atol=1e-6)


def test_weights_beside_the_graph_are_read_back_in_their_places():
    graph, arrays = Graph(), [RNG.normal(size=(rows, 7)) for rows in [3001, 5, 2003]]
    ids = graph.input("ids", "rows")
    graph.output("found", graph.concatenate([*map(graph.constant, arrays)]).take(ids), "rows", 7)
    (found,) = session_of(graph, is_split=True).run(None, {"ids": np.arange(5009)})
    np.testing.assert_array_equal(found, np.concatenate(arrays))
