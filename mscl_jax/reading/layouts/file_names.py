"""The domain and the split that a file's name and folders give."""

import collections
import re
from collections.abc import Sequence
from pathlib import Path, PurePath

from mscl_jax.core.errors import require
from mscl_jax.reading.tables.reading import plain_name

ONLY_DOMAIN = "all"
SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["validation", "valid", "val", "dev"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_WORDS, _GAP = "|".join(SPLITS), "[-_. ]"
# At the end, at the start, in the middle, and run together with a number or a word such as "set".
_SPLIT_PATTERNS = [
    rf"(?:^|{_GAP})({_WORDS})$|^({_WORDS}){_GAP}",
    rf"{_GAP}({_WORDS})(?={_GAP})",
    rf"(?:^|{_GAP})({_WORDS})(?:set|data|(?=\d))(?![a-z])",
]
# As the Hugging Face hub and TensorFlow number shards, and as Spark does.
# Neither 1_of_5_stars nor top-10-of-2023 is one.
_COUNTED_SHARD = re.compile(
    rf"{_GAP}?(\d+){_GAP}of{_GAP}(?!(?:19|20)\d\d(?!\d))(\d+)"
    r"(-[0-9a-f]{8,}|(?<=\d{5})-[0-9a-f]{4,}|(?<=\d{5})(?!\d)|(?=\.|$))"
)
_SPARK_SHARD = re.compile(r"^part-\d{5}\b.*")
_NUMBERED = re.compile(rf"((part|shard|chunk|batch){_GAP}?)?\d+", re.IGNORECASE)
_HELD_OUT_WORD = re.compile(
    r"(?<![a-z])(test(ing)?|val(id(ation)?)?|dev(test)?|eval(uation)?"
    r"|h[eo]ld[-_ ]?(out|back)|unseen)(set|data)?(?![a-z])",
    re.IGNORECASE,
)

Naming = tuple[str, str]  # A domain and a split.


def split_in_name(name: str) -> tuple[str, str]:
    """The split that a name such as `books_train` or `test-2` gives, and the rest of the name."""
    for pattern in _SPLIT_PATTERNS:
        if found := re.search(pattern, name, re.IGNORECASE):
            rest = name[: found.start()] + name[found.end() :]
            return SPLITS[found[found.lastindex or 1].lower()], rest
    return "", name


def stem(path: PurePath) -> str:
    """Without a format's suffix or a shard's number. That of `cooking.train` is all of it."""
    name = plain_name(Path(path))
    kept = name.name if name.suffix[1:].lower() in SPLITS else name.stem
    return _SPARK_SHARD.sub("", _COUNTED_SHARD.sub("", kept))


def name_stems(stems: Sequence[str]) -> list[Naming]:
    """In one folder, `books_train` is a split if `books` has another. A lone `test_kit` is not."""
    parsed = {name: split_in_name(name) for name in stems}
    numbered = {n: p for n, p in parsed.items() if p[0] and _NUMBERED.fullmatch(p[1])}
    numbers = collections.Counter(rest for _, rest in numbered.values())
    # Numbers are shards, unless each has its own splits, as train_2019 and test_2019 do.
    if 1 in numbers.values() or (numbered and any(s and not rest for s, rest in parsed.values())):
        parsed |= {name: (split, "") for name, (split, _) in numbered.items()}
    namesakes = collections.Counter(rest for _, rest in parsed.values())
    files = collections.Counter(stems)

    def naming(name: str) -> Naming:
        split, rest = parsed[name]
        is_split = namesakes[rest] > 1 or files[name] > 1 or not rest
        return (rest or ONLY_DOMAIN, split) if is_split else (name, "")

    return list(map(naming, stems))


def name_paths(paths: Sequence[PurePath]) -> list[Naming]:
    """For files in any folders. A domain is named by what differs among them."""
    by_folder: dict[tuple[str, ...], list[PurePath]] = collections.defaultdict(list)
    for path in paths:
        by_folder[path.parent.parts].append(path)
    found: dict[PurePath, tuple[tuple[str, ...], str, str]] = {}
    for folders, files in by_folder.items():
        outer = next((SPLITS[name.lower()] for name in folders if name.lower() in SPLITS), "")
        place = tuple(name for name in folders if name.lower() not in SPLITS)
        for path, (name, split) in zip(files, name_stems(list(map(stem, files))), strict=True):
            is_shard = outer and _NUMBERED.fullmatch(name)
            found[path] = place, ONLY_DOMAIN if is_shard else name, split or outer

    places, names, splits = zip(*map(found.__getitem__, paths), strict=True)
    domains = _differing(places)
    if len({*zip(places, names, strict=True)}) > len({*places}):  # A folder has several domains.
        words = _differing([tuple(re.split(f"({_GAP})", name)) for name in names])
        domains = [(*d, "".join(w).strip("-_. ")) for d, w in zip(domains, words, strict=True)]
    return [("/".join(d) or ONLY_DOMAIN, s) for d, s in zip(domains, splits, strict=True)]


def _differing(names: Sequence[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Without the parts that all begin or end with."""
    if len(set(names)) == 1:
        return [()] * len(names)
    for end, rest in [(0, slice(1, None)), (-1, slice(-1))]:
        while min(map(len, names)) > 1 and len({name[end] for name in names}) == 1:
            names = [name[rest] for name in names]
    return list(names)


def sounds_held_out(domain: str) -> bool:
    return bool(_HELD_OUT_WORD.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", domain)))


def refuse_missing_shards(paths: Sequence[PurePath]) -> None:
    shards: dict[tuple[PurePath, int], set[int]] = collections.defaultdict(set)
    for path in paths:
        if found := _COUNTED_SHARD.search(path.name):
            pattern = path.with_name(path.name[: found.start()] + "*")
            shards[pattern, int(found[2])].add(int(found[1]))
    for (pattern, expected), numbers in shards.items():
        require(
            len(numbers) >= expected,
            f"Only {len(numbers)} of the {expected} shards of {pattern} would be read, and the "
            "others are missing. Put them all in one folder, and give it or a pattern as "
            f"data.path. To train on a part, take 'of' and {expected} out of the files' names.",
        )
