"""Folders that `save_to_disk` wrote, in Hugging Face's `datasets`."""

import json
from pathlib import Path, PurePath

from mscl_jax.core.errors import UserError, require


def is_saved_dataset(folder: Path) -> bool:
    has_state = (folder / "state.json").is_file() and (folder / "dataset_info.json").is_file()
    return has_state or (folder / "dataset_dict.json").is_file()


def saved_files(folder: Path) -> dict[PurePath, Path]:
    """Its Arrow files, each under a name that gives its split. Others there are only caches."""
    if not (index := folder / "dataset_dict.json").is_file():
        return _shards(folder, "")
    splits = _listed(index, "splits")
    return {name: file for s in splits for name, file in _shards(folder / s, s).items()}


def _shards(folder: Path, split: str) -> dict[PurePath, Path]:
    files = [folder / name for name in _listed(folder / "state.json", "_data_files")]
    for file in files:
        require(file.is_file(), f"{file} is missing from its dataset. Copy the folder again.")
    return {PurePath(f"{split}-{n}-of-{len(files)}.arrow"): file for n, file in enumerate(files)}


def _listed(path: Path, key: str) -> list[str]:
    try:
        entries = json.loads(path.read_bytes())[key]
        return [entry if isinstance(entry, str) else str(entry["filename"]) for entry in entries]
    except (FileNotFoundError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise UserError(f"{path} is missing or damaged ({error!r}). Copy it again.") from error
