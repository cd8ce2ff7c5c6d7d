"""From a JAX function to an ONNX graph, by way of its jaxpr."""
