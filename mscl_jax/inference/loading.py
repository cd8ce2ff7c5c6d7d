"""Opens a saved model of any kind."""

from mscl_jax.errors import Damaged
from mscl_jax.inference.bundle import Bundle
from mscl_jax.inference.ensemble import Ensemble
from mscl_jax.inference.linear import LinearModel
from mscl_jax.inference.stored import StoredModel, read_description
from mscl_jax.runtime.storage import Location

_KINDS: dict[str, type[StoredModel]] = {kind.kind: kind for kind in (Bundle, LinearModel, Ensemble)}


def load_model(place: Location) -> StoredModel:
    """From its folder, or from that of a finished run. To predict, put it `on` a mesh."""
    folder, description = read_description(place)
    if description["kind"] not in _KINDS:
        raise Damaged(f"{folder} holds an unknown kind of model. Copy it again.")
    return _KINDS[description["kind"]].from_description(folder, description)
