import numpy as np
import onnxruntime

from mscl_jax.export.graph import Graph

RNG = np.random.default_rng(0)
KERNELS = RNG.normal(size=(2, 64, 32)).astype(np.float32)
TABLES = RNG.normal(size=(2, 40, 64)).astype(np.float32)
for table, kernel, channel in zip(TABLES, KERNELS, [50, 61], strict=True):
    table[0, channel], kernel[channel] = 2000, kernel[channel] / 1000  # As in DeBERTa.


def products(peaks):
    """Their results, and the peaks of their inputs."""
    graph = Graph(peaks)
    ids = graph.input("ids", "rows")
    made = [
        graph.by_weights(graph.constant(t).take(ids), k)
        for t, k in zip(TABLES, KERNELS, strict=True)
    ]
    graph.output("made", graph.concatenate(made), "rows", "size")
    graph.output("peaks", graph.input_peaks(), "channels")
    session = onnxruntime.InferenceSession(graph.model.SerializeToString())
    return session.run(None, {"ids": np.arange(40)})


def test_an_outlying_channel_does_not_drown_the_others():
    exact, (_, peaks) = np.concatenate(TABLES @ KERNELS), products(None)
    np.testing.assert_array_equal(peaks[:128], abs(TABLES).max(axis=1).ravel())
    found, unaided = (np.std(products(p)[0] - exact) / exact.std() for p in [peaks, 0 * peaks])
    assert 1e-4 < found < 0.02 and unaided > 0.5
