"""From a config and some rows to a model, with no folder."""

from mscl_jax.config.root import Config
from mscl_jax.core import devices, hosts
from mscl_jax.core.progress import displayed_by
from mscl_jax.data.examples import Examples
from mscl_jax.data.labels import count_names
from mscl_jax.data.splits import Splits
from mscl_jax.encoders.base import EncoderSource
from mscl_jax.fitting.continuing import announce, continued
from mscl_jax.fitting.fitters import FITTERS, Fitter, checked_method
from mscl_jax.fitting.inputs import Inputs
from mscl_jax.fitting.material import Material
from mscl_jax.fitting.setup import Setup
from mscl_jax.fitting.teaching import Lesson
from mscl_jax.models.stored import StoredModel


def fit(config: Config, train: Examples, validation: Examples) -> StoredModel:
    """`validation` selects the model and calibrates it."""
    setup = Setup.of(config, devices.data_mesh())
    material = Material.of(config, checked_method(config), Splits.of(train, validation).unseen())
    fitter = prepare(setup, material, Inputs())
    return fitter.completed(fitter.fit().bundle)


def starting(setup: Setup, material: Material) -> tuple[Setup, EncoderSource | None]:
    """Checks the method before any download. If a model is continued, gives its encoder."""
    setup.method.check(material.task, setup.config.train.batch_size)
    if not material.previous:
        return setup, None
    if name := setup.config.train.init_from:
        announce(name, material.previous, material.task, set(count_names(material.train.labels)))
    return continued(setup, material.previous)


def prepare(setup: Setup, material: Material, inputs: Inputs) -> Fitter:
    """Loads the encoder, and asks any teacher. Every host must call it."""
    setup, start = starting(setup, material)
    lesson = hosts.on_every_host(lambda: Lesson.of(setup, material))
    rows, fitter = lesson.examples + material.target.as_examples(), FITTERS[setup.method.fitter]
    with displayed_by(setup.observer.row_display):
        encoder = start or hosts.on_every_host(lambda: inputs.encoder(setup, rows))
        return hosts.on_every_host(lambda: fitter(setup, material, encoder, lesson))
