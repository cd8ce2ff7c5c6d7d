"""Hugging Face's `datasets` numbers the classes, and keeps their names with the Arrow schema."""

import json
from typing import Any

from mscl_jax.core.errors import UserError


def class_names(schema: Any, name: str, dataset_info: bytes = b"") -> list[dict[int, str]]:
    """For each column. A saved dataset's `dataset_info` comes before the schema's copy of it."""
    try:
        if dataset_info:
            info = json.loads(dataset_info)
        else:
            info = json.loads((schema.metadata or {}).get(b"huggingface", b"{}")).get("info", {})
        features = dict(info.get("features") or {})
        return [_names_in(features.get(column)) for column in schema.names]
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise UserError(f"The description of {name} is damaged ({error}). Copy it again.") from None


def _names_in(feature: Any) -> dict[int, str]:
    """Of a class, or of a list of classes."""
    if isinstance(feature, list) and feature:
        return _names_in(feature[0])
    if not isinstance(feature, dict):
        return {}
    # A struct is described by its fields, and one of those may be called "names".
    names = feature.get("names") if isinstance(feature.get("_type"), str) else None
    return dict(enumerate(names or [])) or _names_in(feature.get("feature"))


def with_names(cells: list[Any], names: dict[int, str]) -> list[Any]:
    def named(cell: Any) -> Any:
        if isinstance(cell, list):
            return with_names(cell, names)
        return names.get(cell, cell) if isinstance(cell, int) else cell

    return list(map(named, cells)) if names else cells
