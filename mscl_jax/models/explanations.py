"""Finds the words behind an answer, for any predictor, by deleting them and asking again."""

import itertools
import re
import sys
import unicodedata
from collections.abc import Collection, Sequence
from functools import cache

import numpy as np

from mscl_jax.data.texts import Pair, Text, map_sides
from mscl_jax.models.predictor import Predictor
from mscl_jax.models.stored import StoredModel
from mscl_jax.networks.tasks.base import Task

MOST_WORDS = 5
_MOST_TRIED = 24  # Deletions in a round. A text with more words is first searched by stretches.
_CHUNK_TEXTS, _CHUNK_CHARACTERS = 256, 2**18
# Scripts without spaces. In Chinese and Japanese, each character stands for a word. In Thai, Lao,
# Burmese and Khmer, a few letters with their marks do: finding real words would need a dictionary.
_SIGNS = "\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003134f"
_RUNNING_LETTERS, _LETTERS_IN_A_RUN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff", 3
_SUREST = 80.0  # In log-odds. A float32 probability says nothing beyond it.


@cache
def _word_pattern() -> re.Pattern[str]:
    # `\w` would cut a word at each vowel sign of an Indian script.
    every = map(chr, range(sys.maxunicode // 8))
    marks = "".join(sign for sign in every if unicodedata.category(sign)[0] == "M")
    letter = f"(?:(?![{_SIGNS}{_RUNNING_LETTERS}])[\\w{marks}])"
    run = f"(?:(?=\\w)[{_RUNNING_LETTERS}][{marks}]*){{1,{_LETTERS_IN_A_RUN}}}"
    return re.compile(f"[{_SIGNS}]|{run}|{letter}+(?:['\u2019]{letter}+)*|[\U0001f300-\U0001faff]")


def words_of(text: Text) -> dict[str, str]:
    """Each distinct word in lower case, in order, with its first spelling."""
    words: dict[str, str] = {}
    for word in _word_pattern().findall(str(text)):
        words.setdefault(word.lower(), word)
    return words


def without(text: Text, words: Collection[str]) -> Text:
    """Deletes every occurrence of the lower-case `words`."""
    if isinstance(text, Pair):
        return map_sides(lambda side: str(without(side, words)), text)
    marked = _word_pattern().sub(lambda word: "\0" if word[0].lower() in words else word[0], text)
    return re.sub("^(?:\0 ?)+| ?\0", "", marked) if "\0" in marked else text


def log_odds(task: Task, log_probabilities: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """Of each row's answer, which `answers` marks; summed over its labels if it has several."""
    values = np.maximum(log_probabilities.astype(float), -_SUREST)
    if not task.is_multi_label:
        return values[answers] - np.logaddexp.reduce(np.where(answers, -np.inf, values), axis=1)
    logits = task.logits(values)
    return np.where(answers.any(axis=1), (logits * answers).sum(axis=1), -logits.max(axis=1))


def part_read(model: StoredModel, text: Text) -> Text:
    """Without the middle or the end of a long text, which the model never gets to."""

    def ends(side: str) -> str:
        head, tail = model.reach(side)
        return f"{side[:head]} {side[len(side) - tail :]}" if len(side) > head + tail else side

    return map_sides(ends, text)


def explain(
    model: StoredModel,
    texts: Sequence[Text],
    most: int = MOST_WORDS,
    predictor: Predictor | None = None,
) -> list[list[tuple[str, float]]]:
    """For each text, the words whose deletion lowers its answer's log-odds most, with that fall.

    `predictor` answers in the model's place, as one that has adapted it does.
    """
    if not texts:
        return []
    texts = [part_read(model, text) for text in texts]
    predictor, found = (predictor or model).settled_on([texts]), []
    size = min(_CHUNK_TEXTS, _CHUNK_CHARACTERS // max(map(len, [" ", *texts])) + 1)
    for start in range(0, len(texts), size):
        found += _explain_chunk(predictor, texts[start : start + size], most)
    return found


def _explain_chunk(
    predictor: Predictor, texts: Sequence[Text], most: int
) -> list[list[tuple[str, float]]]:
    task, spellings = predictor.task, list(map(words_of, texts))
    whole = predictor.predict(texts).log_probabilities
    answers = task.given(whole)
    before, tried = log_odds(task, whole, answers), max(_MOST_TRIED, 2 * most)
    suspects = {row: list(words) for row, words in enumerate(spellings) if words}
    found: list[list[tuple[str, float]]] = [[] for _ in texts]

    while suspects:
        trials = [(row, part) for row, left in suspects.items() for part in _stretches(left, tried)]
        rows = [row for row, _ in trials]
        after = predictor.predict([without(texts[row], set(part)) for row, part in trials])
        falls = before[rows] - log_odds(task, after.log_probabilities, answers[rows])
        for row, tries in itertools.groupby(range(len(trials)), rows.__getitem__):
            ranked = sorted(tries, key=lambda trial: -falls[trial])
            if len(suspects[row]) > tried:
                kept = {word for trial in ranked[: tried // 3] for word in trials[trial][1]}
                suspects[row] = [word for word in suspects[row] if word in kept]
                continue
            del suspects[row]
            best = [(trials[trial][1][0], round(float(falls[trial]), 3)) for trial in ranked[:most]]
            found[row] = [(spellings[row][word], fall) for word, fall in best if fall > 0]
    return found


def _stretches(words: list[str], most: int) -> list[list[str]]:
    count = min(len(words), most)
    bounds = [len(words) * index // count for index in range(count + 1)]
    return [words[start:end] for start, end in itertools.pairwise(bounds)]
