"""Reads what the entrants of the twelve corpora have scored."""

import json
from pathlib import Path
from typing import Any

RECORDS = Path(__file__).parents[1] / "results" / "twelve"
Record = dict[str, Any]


def records_of(entrant: str) -> dict[str, Record]:
    """By corpus, of those that it has run on."""
    paths = sorted(RECORDS.glob(f"*/{entrant}.json"))
    return {path.parent.name: json.loads(path.read_text()) for path in paths}
