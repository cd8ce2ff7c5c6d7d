"""Turns whatever the hub's client raises into an error that names the cause."""

import contextvars
import errno
from http import HTTPStatus

from huggingface_hub import errors as hub_errors

from mscl_jax.core.errors import RunError, UserError
from mscl_jax.encoders.config import Checkpoint

IS_SILENT = contextvars.ContextVar("is_silent", default=False)  # If so, nothing asks the hub.
_DISK_ERRORS = {errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES, errno.ENOTDIR}


class Unreachable(UserError):
    """The hub did not even say whether it has a file."""


def status_of(error: Exception) -> int | None:
    response = getattr(error.__cause__, "response", getattr(error, "response", None))
    return None if response is None else response.status_code


def is_refusal(error: Exception) -> bool:
    """Whether asking again would be of no use."""
    if (status := status_of(error)) is None:
        return isinstance(error, hub_errors.HFValidationError)
    return status < 500 and status not in {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS}


def explained(error: Exception, checkpoint: Checkpoint, wanted: str) -> UserError | RunError:
    """For any exception: those of its HTTP client and of its Xet client share no base class."""
    is_silence = isinstance(
        error, hub_errors.LocalEntryNotFoundError | hub_errors.OfflineModeIsEnabled
    )
    name, root = checkpoint.name, (error.__cause__ or error) if is_silence else error
    cause = ": ".join([type(root).__name__, *str(root).strip().splitlines()[:1]])
    if isinstance(error, hub_errors.RevisionNotFoundError):
        return UserError(f"{name} has no revision {checkpoint.revision!r}. Check encoder.revision.")
    if is_refusal(error):
        return UserError(
            f"encoder.name {name!r} is not a folder, and the Hugging Face hub did not serve "
            f"it ({type(error).__name__}). Check the spelling and your access."
        )
    if isinstance(error, OSError) and error.errno in _DISK_ERRORS:
        return RunError(
            f"Could not store {wanted} of {name} ({cause}). Free some space, or set HF_HOME to "
            "a folder that you can write to."
        )
    return (Unreachable if is_silence else UserError)(
        f"The Hugging Face hub is out of reach, is limiting requests or broke off, and {wanted} "
        f"of {name} is not in the cache ({cause}). Try again later, or give a checkpoint's "
        "folder as encoder.name."
    )
