"""What `evaluate` and `update` show in the terminal."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console

from mscl_jax.commands.console import cells_of, headings_of, largest_of, table_of
from mscl_jax.models.estimating.estimates import FileEstimate, describe_range, describe_shares
from mscl_jax.updating.updates import UpdateResults, describe_outcome

_WIDE = 0.2  # Of a range of accuracy that settles little.
_RANGES = "A range should hold the true value 8 times in 10."


def print_assessment(found: Mapping[str, Any], has_record: bool) -> None:
    console, estimate = Console(highlight=False, markup=False), found["estimate"]
    if found["n"]:
        print_scores(found, console)
        _print_labels(found["labels"], console)
    if found["were_picked"] or found["n"] < estimate["texts"]:
        _print_estimate(estimate, found["were_picked"], has_record, console)
    console.print(_RANGES)
    if count := found["trained_on"]:
        console.print(
            f"{count} more rows are left out, since the model has trained on their texts."
        )
    elif count is None:
        console.print("Unchecked: if it has trained on these texts, the scores flatter it.")
    if found.get("saw_target_text"):
        console.print("The model adapted to each domain first, so it saw target text.")


def print_scores(scores: Any, console: Console) -> None:
    shown = headings_of(scores)
    if "coverage" in scores:
        shown |= {"coverage": "covered", "covered_accuracy": "their accuracy"}
    domains = scores["domains"] if len(scores["domains"]) > 1 else {}
    largest = largest_of({name: part["n"] for name, part in domains.items()})
    parts = [(domain, domains[domain]) for domain in largest]
    parts += [(f"{name} rows", part) for name, part in scores.get("splits", {}).items()]
    rows = [[name, *cells_of(part, shown)] for name, part in [*parts, ("overall", scores)]]
    rows += _range_rows(scores, shown)
    console.print(table_of(["domain"], ["n", *shown.values()], rows, console.width))
    console.print("ECE is the mean gap between its confidence and how often it is right.")
    if len(largest) < len(domains):
        console.print(f"These are the largest of {len(domains)} domains. --json gives them all.")


def _range_rows(scores: Mapping[str, Any], shown: Mapping[str, str]) -> list[list[str]]:
    ranges = [scores.get("intervals", {}).get(name) for name in shown]
    return [
        [words, "", *(f"{ends[end]:.1%}" if ends else "-" for ends in ranges)]
        for end, words in enumerate(["  range from", "  to"])
    ]


def _print_labels(labels: Mapping[str, Any], console: Console) -> None:
    def cell(scores: Mapping[str, Any], name: str) -> str:
        if scores[name] is None:
            return "-"
        return "{:.1%} ({:.0%} to {:.0%})".format(scores[name], *scores["intervals"][name])

    shown = largest_of({name: scores["count"] for name, scores in labels.items()})
    rows = [
        [
            name,
            str(labels[name]["count"]),
            *(cell(labels[name], n) for n in ["precision", "recall"]),
        ]
        for name in shown
    ]
    console.print(table_of(["label"], ["rows", "precision", "recall"], rows, console.width))
    console.print(
        "Precision is how often a label is right when given, and recall is the share of its rows "
        "that get it."
    )
    if len(shown) < len(labels):
        console.print(f"These are the commonest of {len(labels)} labels. --json gives them all.")


def _print_estimate(
    found: FileEstimate, were_picked: bool, has_record: bool, console: Console
) -> None:
    accuracy, count = found["accuracy"], found["labelled"]
    if count:
        console.print("The scores above are of the labelled rows alone. Picked rows are harder.")
    subject = "the file they came from" if were_picked and count else f"all {found['texts']} texts"
    console.print(f"Estimated accuracy on {subject}: {describe_range(accuracy)}.")
    console.print(f"Estimated shares: {describe_shares(found)}.")
    if were_picked and count:
        console.print("For narrower ranges, give that file as --input and this one as --labels.")
    if not (count or has_record):
        console.print("The model has no record of its errors, so this rests on its confidence.")
    if accuracy["high"] - accuracy["low"] > _WIDE:
        console.print("That range is too wide to tell how good the model is here.")
    if not count:
        console.print("Labels narrow the ranges: --pick=50 --output=to_label.csv chooses rows.")


def print_update(results: UpdateResults) -> None:
    console = Console(highlight=False, markup=False)
    for note in results["notes"]:
        console.print(note)
    sides: list[Any] = [("", results), (", test rows", results.get("test"))]
    parts = [(f"{s}{words}", both[s]) for words, both in sides if both for s in ["before", "after"]]
    if parts := [(name, scores) for name, scores in parts if scores["n"]]:
        shown = headings_of(parts[0][1])
        rows = [
            row
            for name, scores in parts
            for row in [[name, *cells_of(scores, shown)], *_range_rows(scores, shown)]
        ]
        console.print(table_of(["model"], ["n", *shown.values()], rows, console.width))
        console.print(f"Each row was answered by a model that had not trained on it. {_RANGES}")
    console.print(describe_outcome(results))
