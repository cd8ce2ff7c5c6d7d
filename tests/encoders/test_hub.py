"""Revisions, outages and conversions, against a stand-in for the hub on the loopback address."""

import hashlib
import http.server
import io
import json
import shutil
import socket
import struct
import threading
import urllib.parse

import huggingface_hub
import numpy as np
import pytest
import sentencepiece
import transformers
from transformers import safetensors_conversion

from mscl_jax import UserError
from mscl_jax.core.errors import RunError
from mscl_jax.encoders import checkpoint_files, pretrained
from mscl_jax.encoders.base import EncoderRequest, configure_encoder
from mscl_jax.encoders.config import Checkpoint, EncoderConfig
from tests import helpers

OLD, NEW, CONVERTED, OTHER = (letter * 40 for letter in "abcd")
BOT, TITLE = "SFconvertbot", "Adding `safetensors` variant of this model"
DATE = "2024-01-01T00:00:00.000Z"


class Hub(http.server.BaseHTTPRequestHandler):
    def do_HEAD(self):
        server, (_, _, rest) = self.server, self.path.partition("/resolve/")
        revision, _, filename = rest.partition("/")
        server.paths.append(self.path)
        commit = server.main if revision == "main" else revision
        path = server.commits[commit] / filename if commit in server.commits else None
        content, status, headers = b"", 200, {"X-Repo-Commit": commit}
        if server.failure:
            status, headers = server.failure, {}
        elif "/tree/" in self.path:
            content = b"[]"
        elif "/discussions" in self.path or "/commits/" in self.path:
            status, headers = server.listing_status, {}
            content = json.dumps(self.listing()).encode()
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

    def listing(self):
        requests = self.server.pull_requests  # By number: the author, status and history.
        if "/commits/" in self.path:
            reference = urllib.parse.unquote(self.path).rpartition("/")[2]
            history = [self.server.main] if reference == "main" else requests[int(reference)][2]
            details = {"authors": [], "date": DATE, "title": "", "message": ""}
            return [details | {"id": commit} for commit in history]
        details = {"title": TITLE, "createdAt": DATE, "isPullRequest": True}
        details["repo"] = {"name": "lab/tiny", "type": "model"}
        listed = [
            details | {"num": number, "author": {"name": author}, "status": status}
            for number, (author, status, _) in sorted(requests.items(), reverse=True)
        ]
        return {"count": len(listed), "start": 0, "discussions": listed}

    def do_GET(self):
        fault = self.server.faults.get(self.path.partition("?")[0].rpartition("/")[2])
        if fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.rfile.close()
            self.connection.close()
        elif fault == "stalled":
            self.rfile.read(1)  # Until the client gives up.
        elif fault == "garbled":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Encoding: gzip\r\n\r\nno gzip")
        elif fault == "cut":
            self.do_HEAD()
        else:
            self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tiny_bert, tmp_path, monkeypatch):
    helpers.save_tiny_model(tmp_path / "new", "bert")
    helpers.save_tiny_tokenizer(tmp_path / "new")
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub)
    server.commits, server.main, server.failure = {OLD: tiny_bert, NEW: tmp_path / "new"}, OLD, 0
    server.faults, server.pull_requests, server.paths, server.listing_status = {}, {}, [], 200
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address, constants = f"http://127.0.0.1:{server.server_port}", huggingface_hub.constants
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(huggingface_hub.hf_api.api, "endpoint", address)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.utils._http.time.sleep", lambda _: None)
    monkeypatch.setattr("mscl_jax.encoders.hub_conversion.cache_folder", tmp_path.joinpath)
    huggingface_hub.close_session()
    yield server
    server.shutdown()
    server.server_close()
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


def load(revision=""):
    request = EncoderRequest(EncoderConfig("lab/tiny", max_length=40, revision=revision))
    source = configure_encoder(request).load(request)
    return source, source.load_params()


@pytest.mark.parametrize(
    ("filename", "fault", "cause"),
    [
        ("config.json", "reset", "ReadError|RemoteProtocolError"),
        ("model.safetensors", "cut", "RemoteProtocolError"),
        ("model.safetensors", "stalled", "ReadTimeout"),
        ("model.safetensors", "garbled", "DecodingError"),
        ("vocab.txt", "cut", "RemoteProtocolError"),
        ("tokenizer_config.json", "reset", "ReadError|RemoteProtocolError"),
    ],
)
def test_a_broken_download_is_named_and_can_be_repeated(
    filename, fault, cause, hub, tmp_path, monkeypatch
):
    (tmp_path / "new/tokenizer_config.json").write_text('{"do_lower_case": false}')
    hub.main, hub.faults = NEW, {filename: fault}
    with monkeypatch.context() as patch, pytest.raises(UserError, match=f"{filename}.*({cause})"):
        if fault == "stalled":
            patch.setattr(huggingface_hub.constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.2)
        load()
    hub.faults = {}
    tokenizer = load()[0].tokenizer
    assert tokenizer.word_ids("GREAT") == [tokenizer.unknown_id] != tokenizer.word_ids("great")


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    (tmp_path / "hub").touch()
    with pytest.raises(RunError, match="HF_HOME"):
        load()


def test_files_that_another_program_cached_serve_offline(hub, monkeypatch):
    """It has no record of the files that the model lacks."""
    for filename in ["config.json", "vocab.txt", "model.safetensors"]:
        huggingface_hub.hf_hub_download("lab/tiny", filename)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert load()[0].commit == OLD


@pytest.fixture
def deberta(hub, tmp_path):
    """Laid out as microsoft/deberta-v3-base is. Returns the folder of its conversion."""
    main, converted, model = tmp_path / "main", tmp_path / "converted", io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(text for text, *_ in helpers.toy_rows()), model_writer=model,
        vocab_size=45, hard_vocab_limit=False, minloglevel=2,
        pad_id=0, bos_id=1, eos_id=2, unk_id=3,
        pad_piece="[PAD]", bos_piece="[CLS]", eos_piece="[SEP]", unk_piece="[UNK]",
    )  # fmt: skip
    helpers.save_tiny_model(converted, "deberta-v2", vocab_size=50, **helpers.DEBERTA)
    config = json.loads((converted / "config.json").read_text()) | {"pos_att_type": "p2c|c2p"}
    (converted / "config.json").write_text(json.dumps(config))
    (converted / "spm.model").write_bytes(model.getvalue())
    (converted / "tokenizer_config.json").write_text('{"do_lower_case":false,"vocab_type":"spm"}')
    shutil.copytree(converted, main)
    (main / "model.safetensors").rename(main / "pytorch_model.bin")
    hub.commits |= {OLD: main, CONVERTED: converted, OTHER: tmp_path / "new"}
    hub.pull_requests = {
        1: ("stranger", "open", [OTHER, OLD]),
        2: (BOT, "open", [OTHER, "e" * 40]),
        3: (BOT, "open", [OTHER, NEW, OLD]),
        4: (BOT, "open", [CONVERTED, OLD]),
    }
    return converted


def test_deberta_loads_from_its_sentencepiece_model_and_the_hubs_conversion(hub, deberta):
    source, params = load()
    assert not [path for path in hub.paths if path.endswith(".bin")]
    theirs = safetensors_conversion.previous_pr(huggingface_hub.HfApi(), "lab/tiny", TITLE, None)
    assert hub.pull_requests[theirs.num][2][0] == CONVERTED
    helpers.assert_trees_close(params, helpers.load_transformer(deberta)[2], atol=0)

    text, pieces = "the  novel was \ufb01ne Z", str(deberta / "spm.model")
    ids = [1, *sentencepiece.SentencePieceProcessor(pieces).encode(text), 2]
    assert source.tokenizer.encode([text]).ids.tolist() == ids
    ours = source.spec.build().apply({"params": params}, helpers.packed([ids]))
    inputs = transformers.AutoTokenizer.from_pretrained(deberta)(text, return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(deberta)(**inputs).last_hidden_state
    np.testing.assert_allclose(ours, expected[:, 0].detach(), atol=1e-5)


def test_a_commit_keeps_its_conversion(hub, deberta, tmp_path):
    source, params = load()
    hub.failure = 503
    helpers.assert_trees_close(load()[1], params, atol=0)

    # On another machine, after a merge and a second conversion.
    for cache in ["hub", "conversions"]:
        shutil.rmtree(tmp_path / cache)
    hub.failure, hub.main = 0, NEW
    hub.pull_requests |= {4: (BOT, "merged", [CONVERTED, OLD]), 5: (BOT, "open", [OTHER, OLD])}
    helpers.assert_trees_close(load(source.commit)[1], params, atol=0)


@pytest.mark.parametrize(("status", "message"), [(200, "pickle"), (403, "pickle"), (503, "reach")])
def test_without_the_bots_conversion_a_pickle_is_refused(status, message, hub, deberta):
    del hub.pull_requests[4]
    hub.listing_status = status
    with pytest.raises(UserError, match=message):
        pretrained.load_params(Checkpoint("lab/tiny"), helpers.load_transformer(deberta)[1])


@pytest.mark.parametrize("listing", ["discussions", "refs%2Fpr%2F2"])
def test_a_search_for_the_conversion_does_not_wait_for_ever(listing, hub, deberta, monkeypatch):
    checkpoint_files.download(Checkpoint("lab/tiny"), with_weights=False)
    hub.faults = {listing: "stalled"}
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DOWNLOAD_TIMEOUT", 0.2)
    with pytest.raises(UserError, match=r"conversion.*ReadTimeout"):
        checkpoint_files.download(Checkpoint("lab/tiny"), with_weights=True)
