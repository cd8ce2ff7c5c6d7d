"""A head that the package has never heard of."""

from mscl_jax.networks.heads import HEADS
from tests import helpers
from tests.export.test_onnx import assert_exports_whole, export

OWN_HEAD = helpers.OWN_OBJECTIVE.with_name("config_with_own_head.py")


def test_it_trains_exports_and_is_known_by_its_code(encoder_flags, tmp_path, monkeypatch, capsys):
    flags = encoder_flags["word_cnn"] | {"model.projection_size": 4, "train.learning_rate": 0.05}
    file, folder = tmp_path / "head.py", tmp_path / "run"
    file.write_text(OWN_HEAD.read_text())
    assert helpers.train(folder, flags, file) == 0
    assert "projection/Dense_1/kernel" in helpers.weights(folder)
    assert_exports_whole(folder, tmp_path / "onnx")

    file.write_text(OWN_HEAD.read_text().replace("nn.sigmoid", "jax.numpy.sort") + "import jax\n")
    assert helpers.train(folder, flags, file) == 2
    assert "the code of the head gated_unit has changed" in capsys.readouterr().err
    assert export(folder, tmp_path / "sorted") == 2
    assert "the operation sort" in capsys.readouterr().err
    monkeypatch.delitem(HEADS, "gated_unit")
    assert export(folder, tmp_path / "unknown") == 2 and "MSCL_ENCODERS" in capsys.readouterr().err
