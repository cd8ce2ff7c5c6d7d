import os
import sys
from importlib.metadata import version
from pathlib import Path

# Before JAX loads. Compiling dominates these tiny models, so XLA is told to compile quickly.
# Set XLA_FLAGS, even to nothing, to test with the code that a real run gets.
os.environ.setdefault(
    "XLA_FLAGS",
    "--xla_backend_optimization_level=0"
    + (" --xla_cpu_use_fusion_emitters=false" if version("jaxlib").startswith("0.10.") else ""),
)
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"
os.environ["JAX_INCLUDE_FULL_TRACEBACKS_IN_LOCATIONS"] = "false"

import hypothesis
import jax
import pytest

from mscl_jax.core.devices import data_mesh
from mscl_jax.core.process import (
    bound_compiled_programs,
    collect_garbage_seldom,
    enable_compilation_cache,
)
from tests import helpers

collect_garbage_seldom()
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """One for all of pytest-xdist's workers, so that each step is compiled once."""
    root = tmp_path_factory.getbasetemp()
    is_worker = "PYTEST_XDIST_WORKER" in os.environ
    os.environ["MSCL_CACHE_DIR"] = str((root.parent if is_worker else root) / "cache")
    enable_compilation_cache()


@pytest.fixture(scope="session", autouse=True)
def compiled_imports(private_cache):
    """Or each subprocess spends seconds compiling the same libraries, where none may be kept."""
    if sys.dont_write_bytecode:
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(os.environ["MSCL_CACHE_DIR"], "bytecode"))


@pytest.fixture(scope="session", autouse=True)
def one_device_unless_asked():
    """Commands would use all eight, and take several times as long."""
    jax.devices()
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("JAX_NUM_CPU_DEVICES", "1")
        patch.setenv("PYTHONPATH", str(Path(__file__).with_name("subprocesses")), os.pathsep)
        for module in [
            "runs.running",
            "core.devices",
            *(f"commands.{n}" for n in ["analyze", "soup", "ensemble"]),
        ]:
            patch.setattr(f"mscl_jax.{module}.data_mesh", lambda: data_mesh(1))
        yield


@pytest.fixture(autouse=True)
def few_live_programs():
    yield
    bound_compiled_programs()


@pytest.fixture(autouse=True)
def no_network(request, monkeypatch):
    """Sends any request, a subprocess's too, to a closed loopback port instead of outside."""
    allowed = "127.0.0.1"
    if request.node.get_closest_marker("hub"):
        allowed += ",huggingface.co,hf.co"
    for name in ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"]:
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    for name in ["no_proxy", "NO_PROXY"]:
        monkeypatch.setenv(name, allowed)
    if not request.node.get_closest_marker("corpora"):
        monkeypatch.delenv("MSCL_DATA_DIR", raising=False)
    elif "MSCL_DATA_DIR" not in os.environ:
        pytest.skip("MSCL_DATA_DIR is not set")


@pytest.fixture(scope="session")
def tiny_bert(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny_bert")
    helpers.save_tiny_model(folder, "bert", num_hidden_layers=2, initializer_range=0.1)
    helpers.save_tiny_tokenizer(folder)
    return folder


@pytest.fixture(scope="session")
def masked_bert(tmp_path_factory):
    """With its masked-word head."""
    folder = tmp_path_factory.mktemp("masked_bert")
    helpers.save_tiny_model(folder, "bert", "AutoModelForMaskedLM", num_hidden_layers=1)
    helpers.save_tiny_tokenizer(folder)
    return folder


@pytest.fixture(scope="session")
def reviews(tmp_path_factory):
    return helpers.write_csv(tmp_path_factory.mktemp("data") / "reviews.csv", helpers.toy_rows())


@pytest.fixture(scope="session")
def tiny_flags(tiny_bert, reviews):
    """A run of 12 steps in 2 epochs, with one compiled shape."""
    return {
        "data.path": reviews,
        "data.target": "toys",
        "encoder.name": tiny_bert,
        "encoder.max_length": 16,
        "model.projection_size": 8,
        "train.epochs": 2,
        "train.learning_rate": 3e-3,
        "train.log_every": 2,
        "train.checkpoint_every": 3,
        "train.sizes_per_doubling": 1,
        "scl.memory_size": 20,
    }


@pytest.fixture(scope="session")
def encoder_flags(tiny_flags, tmp_path_factory):
    """`tiny_flags` for the smallest model of each kind of encoder."""
    folder = tmp_path_factory.mktemp("one_layer")
    helpers.save_tiny_model(folder, "bert", num_hidden_layers=1)
    helpers.save_tiny_tokenizer(folder)
    cnn = {"cnn.embedding_size": 8, "cnn.filters": 6, "cnn.widths": "3", "model.projection_size": 0}
    return {
        "transformer": tiny_flags | {"encoder.name": folder},
        "byte_cnn": tiny_flags | cnn | {"encoder.name": "byte_cnn", "encoder.max_length": 24},
        "word_cnn": tiny_flags | cnn | {"encoder.name": "word_cnn"},
    }
