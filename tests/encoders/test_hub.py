"""Revisions and outages, against a stand-in for the hub on the loopback address."""

import hashlib
import http.server
import json
import threading

import huggingface_hub
import pytest

from mscl_jax import UserError
from mscl_jax.encoders import checkpoint_files
from mscl_jax.encoders.config import Checkpoint
from tests import helpers

OLD, NEW = "a" * 40, "b" * 40


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        server, (_, _, rest) = self.server, self.path.partition("/resolve/")
        revision, _, filename = rest.partition("/")
        commit = server.main if revision == "main" else revision
        path = server.commits[commit] / filename if commit in server.commits else None
        content, status, headers = b"", 200, {"X-Repo-Commit": commit}
        if server.failure:
            status, headers = server.failure, {}
        elif "/tree/" in self.path:
            content = b"[]"
        elif "/api/" in self.path:
            content = json.dumps({"id": "lab/tiny", "sha": server.main}).encode()
        elif not path:
            status, headers = 404, {"X-Error-Code": "RevisionNotFound"}
        elif not path.is_file():
            status, headers = 404, headers | {"X-Error-Code": "EntryNotFound"}
        else:
            content = path.read_bytes()
        self.send_response(status)
        headers |= {"ETag": hashlib.sha256(content).hexdigest(), "Content-Length": len(content)}
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tiny_bert, tmp_path, monkeypatch):
    helpers.save_tiny_model(tmp_path / "new", "bert")
    helpers.save_tiny_tokenizer(tmp_path / "new")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.commits, server.main, server.failure = {OLD: tiny_bert, NEW: tmp_path / "new"}, OLD, 0
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    huggingface_hub.close_session()
    yield server
    server.shutdown()
    huggingface_hub.close_session()


@pytest.fixture
def flags(tiny_flags):
    return tiny_flags | {"encoder.name": "lab/tiny"}


def commit_of(folder):
    return json.loads((folder / "config.json").read_text())["commit"]


def test_a_run_keeps_its_commit_when_the_branch_moves(hub, flags, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        helpers.interrupt_at(patch, 5)
        assert helpers.train(tmp_path / "resumed", flags | {"train.checkpoint_every": 0}) == 130
    hub.main = NEW
    for name, revision in {"resumed": "", "pinned": OLD, "latest": ""}.items():
        assert helpers.train(tmp_path / name, flags | {"encoder.revision": revision}) == 0
    assert [commit_of(tmp_path / n) for n in ["resumed", "pinned", "latest"]] == [OLD, OLD, NEW]
    assert helpers.weights(tmp_path / "resumed") == helpers.weights(tmp_path / "pinned")
    assert helpers.weights(tmp_path / "latest") != helpers.weights(tmp_path / "pinned")


@pytest.mark.parametrize(
    ("failure", "revision", "message"),
    [
        (429, "", "limiting requests"),
        (503, "", "out of reach"),
        (401, "", "Check the spelling and your access"),
        (0, "v9", "no revision 'v9'"),
    ],
)
def test_each_failure_is_named(failure, revision, message, hub, flags, tmp_path, capsys):
    hub.failure = failure
    assert helpers.train(tmp_path / "run", flags | {"encoder.revision": revision}) == 2
    assert message in capsys.readouterr().err


def test_a_mirrors_bare_404_is_a_missing_file_unless_it_is_the_config(hub):
    hub.failure, checkpoint = 404, Checkpoint("lab/tiny")
    assert checkpoint_files.read_optional(checkpoint, "modules.json") is None
    with pytest.raises(UserError, match="Check the spelling"):
        checkpoint_files.read_config(checkpoint)


def test_a_cached_model_trains_through_an_outage(hub, flags, tmp_path):
    assert helpers.train(tmp_path / "before", flags) == 0
    hub.failure = 503
    assert helpers.train(tmp_path / "during", flags) == 0
    assert commit_of(tmp_path / "during") == OLD


def test_a_folder_has_no_revisions(tiny_flags, tmp_path, capsys):
    assert helpers.train(tmp_path, tiny_flags | {"encoder.revision": "main"}) == 2
    assert "is for models from the hub" in capsys.readouterr().err
