"""Finds the safetensors that the hub's bot made of a pickle, and left in a pull request."""

import contextlib
import re
from collections.abc import Iterator
from typing import Any

import huggingface_hub

from mscl_jax.core.files import cache_folder, write_bytes
from mscl_jax.encoders import hub_failures
from mscl_jax.encoders.config import Checkpoint

COMMIT = re.compile("[0-9a-f]{40}")
# Anyone can open a pull request with this title, so its author is checked too.
_BOT, _TITLE = "SFconvertbot", "Adding `safetensors` variant of this model"


def conversion_of(pinned: Checkpoint) -> Checkpoint | None:
    """The conversion of that very commit, if there is one. This never asks for one to be made."""
    # Remembered, so that later runs get the same files, with or without the hub.
    record = cache_folder("conversions") / pinned.name / pinned.revision
    with contextlib.suppress(OSError, ValueError):
        if COMMIT.fullmatch(commit := record.read_text()):
            return pinned._replace(revision=commit)
    try:
        if hub_failures.IS_SILENT.get():
            raise huggingface_hub.errors.OfflineModeIsEnabled("The hub did not answer.")
        with _with_timeout():
            commit = _search(pinned)
    except Exception as error:
        if hub_failures.is_refusal(error):  # A mirror may serve files alone.
            return None
        raise hub_failures.explained(error, pinned, "the safetensors conversion") from error
    if not commit:
        return None
    with contextlib.suppress(OSError):
        write_bytes(record, commit.encode())
    return pinned._replace(revision=commit)


@contextlib.contextmanager
def _with_timeout() -> Iterator[None]:
    """The hub's listings set none, and would wait for ever."""

    def limit(request: Any) -> None:
        seconds = huggingface_hub.constants.HF_HUB_DOWNLOAD_TIMEOUT
        request.extensions["timeout"] = dict.fromkeys(["connect", "read", "write", "pool"], seconds)

    hooks = huggingface_hub.get_session().event_hooks["request"]
    hooks.append(limit)
    try:
        yield
    finally:
        hooks.remove(limit)


def _search(pinned: Checkpoint) -> str:
    requests = huggingface_hub.get_repo_discussions(
        pinned.name, author=_BOT, discussion_type="pull_request"
    )
    # The oldest, open or not, so that neither a later conversion nor a merge changes the answer.
    for request in sorted(requests, key=lambda request: request.num):
        if (request.author, request.title) == (_BOT, _TITLE) and request.git_reference:
            history = huggingface_hub.list_repo_commits(pinned.name, revision=request.git_reference)
            if [commit.commit_id for commit in history[1:2]] == [pinned.revision]:
                return history[0].commit_id
    return ""
