"""gs:// paths, on a stand-in for gcsfs. Orbax cannot be kept offline there, so it gets the disk."""

import datetime
import io
import os
import shutil
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import fsspec
import pytest
from etils.epath import backend, gpath
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mscl_jax import UserError
from mscl_jax.core import locks
from mscl_jax.core.storage import local_copy, locate
from mscl_jax.fitting.training.checkpoints import Checkpoints
from tests import helpers


class Buckets(fsspec.AbstractFileSystem):
    """Objects, kept as files under `root`, that appear whole and cannot be appended to."""

    protocol, cachable = ("gs", "gcs"), False

    def __init__(self, root, **_):
        super().__init__()
        self.root = root

    def local(self, path):
        if "forbidden" in path:
            raise ConnectionRefusedError("401 Anonymous caller")
        return self.root / self._strip_protocol(path)

    def info(self, path):
        local = self.local(path)
        return {
            "name": self._strip_protocol(path),
            "type": "directory" if local.is_dir() else "file",
            "size": local.stat().st_size,
            "mtime": datetime.datetime.fromtimestamp(local.stat().st_mtime),
        }

    def ls(self, path, detail=True, **_):
        entries = [self.info(f"{path}/{child.name}") for child in self.local(path).iterdir()]
        return entries if detail else [entry["name"] for entry in entries]

    def rm_file(self, path):
        self.local(path).unlink()

    def _open(self, path, mode, **_):
        local, scratch = self.local(path), self.root / os.urandom(8).hex()

        class Upload(io.BytesIO):
            def close(self):
                if not self.closed:
                    local.parent.mkdir(parents=True, exist_ok=True)
                    scratch.write_bytes(self.getvalue())
                    super().close()
                    (os.link if mode == "xb" else os.replace)(scratch, local)
                super().close()

        return {"rb": lambda: local.open("rb"), "wb": Upload, "xb": Upload}[mode]()


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    """The folder that holds gs://bucket."""
    buckets = Buckets(tmp_path)
    monkeypatch.setattr(gpath, "_is_tf_installed", lambda: False)
    monkeypatch.setattr(backend.fsspec_backend, "_get_filesystem", lambda _: buckets)
    monkeypatch.setattr(
        "mscl_jax.fitting.training.loop.Checkpoints",
        lambda folder, *rest: Checkpoints(buckets.local(str(folder)), *rest),
    )
    monkeypatch.setattr(locks, "RENEWAL_SECONDS", 0.2)
    (tmp_path / "bucket").mkdir()
    return tmp_path / "bucket"


def test_a_run_in_a_bucket_equals_one_on_disk(bucket, tiny_flags, tmp_path, capsys):
    shutil.copy(tiny_flags["data.path"], bucket / "reviews.csv")
    flags = tiny_flags | {"data.path": "gs://bucket/reviews.csv"}
    with pytest.MonkeyPatch.context() as patch:
        helpers.interrupt_at(patch, 8)
        assert helpers.train("gs://bucket/run", flags) == 130
    assert helpers.train("gs://bucket/run", flags | {"seed": 1}) == 2
    assert helpers.train("gs://bucket/run", flags) == 0
    assert "Resuming from step 6" in capsys.readouterr().err

    assert helpers.train(tmp_path / "local", tiny_flags) == 0
    helpers.assert_same_run(bucket / "run", tmp_path / "local")
    events = EventAccumulator(str(bucket / "run" / "tensorboard")).Reload()
    assert [event.step for event in events.Scalars("loss")] == [2, 4, 6, 8, 10, 12]
    for name, model in [("a.csv", "gs://bucket/run"), ("b.csv", tmp_path / "local")]:
        assert helpers.predict(model, tiny_flags["data.path"], tmp_path / name) == 0
    assert (tmp_path / "a.csv").read_text() == (tmp_path / "b.csv").read_text()


def test_only_committed_checkpoints_in_a_bucket_count(bucket):
    for name in ["3/commit_success.txt", "12/commit_success.txt", "15/state", "damaged-9/state"]:
        (bucket / name).parent.mkdir()
        (bucket / name).touch()
    assert Checkpoints(locate("gs://bucket"), None)._complete_steps() == [12, 3]


def test_a_folder_is_downloaded_whole_and_again_when_it_changes(bucket):
    (bucket / "data" / "web").mkdir(parents=True)
    for text in ["first", "and second"]:
        (bucket / "data" / "web" / "a.txt").write_text(text)
        assert (local_copy(locate("gs://bucket/data")) / "web" / "a.txt").read_text() == text


@pytest.mark.parametrize(
    ("workdir", "status", "message"),
    [("s3://bucket/run", 2, "neither a local path"), ("gs://forbidden/run", 1, "credentials")],
)
def test_a_bad_address_is_explained(workdir, status, message, bucket, capsys):
    assert helpers.train(workdir, {}) == status
    assert message in capsys.readouterr().err


def test_a_lease_keeps_others_out_until_its_holder_dies(bucket):
    folder = locate("gs://bucket/run")
    with (
        locks.locked(folder),
        pytest.raises(UserError, match="Another process"),
        locks.locked(folder),
    ):
        pass
    (bucket / "run" / ".lease").write_text("a dead run")
    with locks.locked(folder):
        assert (bucket / "run" / ".lease").read_text() != "a dead run"
    assert not (bucket / "run" / ".lease").exists()


def test_a_run_that_loses_its_lease_stops_at_once(bucket, monkeypatch):
    exited = threading.Event()
    monkeypatch.setattr(os, "_exit", lambda _: exited.set())
    with locks.locked(locate("gs://bucket/run")):
        for _ in range(100):
            (bucket / "run" / ".lease").write_text("another run")
            time.sleep(0.1)
            if exited.is_set():
                break
    assert exited.is_set()


@pytest.mark.parametrize("is_left", [False, True])
def test_of_runs_that_start_together_just_one_gets_the_lease(is_left, bucket):
    if is_left:
        (bucket / ".lease").write_text("a dead run")
    start, end = threading.Barrier(6), threading.Barrier(6)

    def enter(_):
        start.wait()
        try:
            with locks.locked(locate("gs://bucket")):
                return end.wait() >= 0
        except UserError:
            return end.wait() < 0

    with ThreadPoolExecutor(6) as pool:
        assert sum(pool.map(enter, range(6))) == 1
