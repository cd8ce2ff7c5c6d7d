"""Opens a saved model of any kind."""

import importlib

from mscl_jax.core.errors import Damaged
from mscl_jax.core.hardware import Precision
from mscl_jax.core.storage import Location
from mscl_jax.models.stored import StoredModel, read_description

# Each is imported when it is met: a network needs JAX, and an export needs ONNX Runtime.
_KINDS = {
    "network": ("bundle", "Bundle"),
    "linear": ("linear", "LinearModel"),
    "ensemble": ("ensemble", "Ensemble"),
    "corrected": ("corrected", "Corrected"),
    "shortlisted": ("shortlisted", "Shortlisted"),
    "onnx": ("exported", "OnnxModel"),
}


def load_model(place: Location) -> StoredModel:
    """From its folder, or from that of a finished run. To predict, make it `ready`."""
    folder, description = read_description(place)
    if description["kind"] not in _KINDS:
        raise Damaged(f"{folder} holds an unknown kind of model. Copy it again.")
    module, name = _KINDS[description["kind"]]
    kind = getattr(importlib.import_module(f"{__package__}.{module}"), name)
    return kind.from_description(folder, description)


def ready(model: StoredModel, precision: Precision = Precision.AUTO) -> StoredModel:
    """On all of the devices, if it uses any."""
    if not model.uses_devices:
        return model
    from mscl_jax.core import devices

    return model.on(devices.data_mesh(), precision)
