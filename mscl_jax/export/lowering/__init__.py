"""From a JAX function to ONNX operations, by way of its jaxpr."""
