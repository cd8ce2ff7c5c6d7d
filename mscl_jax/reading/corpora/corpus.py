"""What is known about a published corpus, and how to walk its archive or unpacked folder."""

import dataclasses
import gzip
import os
import re
import tarfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import IO, NamedTuple

from mscl_jax.core.errors import UserError


class Document(NamedTuple):
    id: str  # Unique. Rows are sorted by it, so that an archive and its folder read alike.
    text: str
    label: str
    domain: str
    title: str = ""
    split: str = ""


@dataclasses.dataclass(frozen=True)
class Corpus:
    name: str
    url: str
    archive: str  # The download's file name.
    folder: str  # What the archive unpacks to.
    layout: str  # For messages.
    read: Callable[[Path], Iterator[Document]]
    sha256: str = ""
    is_downloadable: bool = True  # If not, `url` is a page that leads to it.
    access_page: str = ""  # Where to ask for access, if its host may demand that.
    domain_sizes: Mapping[str, int] = dataclasses.field(default_factory=dict)


def walk(folder: Path) -> Iterator[Path]:
    """Every file below `folder` that is not hidden, in a fixed order."""
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def matching_files(source: Path, pattern: str) -> Iterator[tuple[re.Match[str], IO[bytes]]]:
    """Opens each file of a folder or tar archive whose path ends in `pattern`.

    An archive is streamed and nothing is unpacked, so read each file before taking the next.
    """
    ending = re.compile(f"(?:^|/){pattern}$")
    if source.is_dir():
        for path in walk(source):
            if match := ending.search(path.as_posix()):
                with path.open("rb") as file:
                    yield match, file
        return
    # "*" detects the compression, since PHEME's .tar.bz2 may be gzip. The stream mode,
    # "r|*", would take a cut-off archive for a shorter one.
    with tarfile.open(source, "r:*") as archive:
        for member in archive:
            match = ending.search(member.name) if member.isfile() else None
            if match and (content := archive.extractfile(member)):
                yield match, content


def read_documents(corpus: Corpus, source: Path) -> Iterator[Document]:
    """`corpus.read`, with errors that tell the user what was expected."""
    seen: set[str] = set()
    try:
        for document in corpus.read(source):
            if document.id in seen:
                raise UserError(f"{source} holds {document.id} twice. Point to one copy.")
            seen.add(document.id)
            yield document
    except (tarfile.TarError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise UserError(
            f"{source} is neither a .csv file nor a whole tar archive ({error}). "
            f"Get {corpus.archive} from {corpus.url}."
        ) from error
    if not seen:
        raise UserError(f"{source} holds no {corpus.name} data. Expected {corpus.layout}.")
