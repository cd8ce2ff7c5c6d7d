"""Pretrained word vectors from a text file, as GloVe, word2vec and fastText write them."""

import collections
import logging
from pathlib import Path

import numpy as np

from mscl_jax.core.errors import UserError, require


def load_embedding(path: Path, vocabulary: dict[str, int], size: int) -> np.ndarray:
    """[words, size]. Words that the file lacks start random, at the scale of those it has."""
    found: dict[int, np.ndarray] = {}
    spellings = collections.defaultdict(list)
    for known_word, index in vocabulary.items():
        spellings[known_word.lower()].append(index)
    with path.open(encoding="utf-8-sig", errors="replace", newline="\n") as file:
        for number, line in enumerate(file, 1):
            word, _, rest = line.rstrip().partition(" ")
            is_header = number == 1 and word.isdigit() and rest.isdigit()
            # A word's own vector wins. Without one, the first that differs only in case stands in.
            exact = vocabulary.get(word)
            indices = [i for i in spellings.get(word.lower(), []) if i == exact or i not in found]
            if is_header or not indices:
                continue
            try:
                vector = np.array(rest.split(" "), np.float32)
            except ValueError:
                continue  # A phrase that begins with this word, as some GloVe files have.
            if len(vector) != size:
                raise UserError(
                    f"{path}, line {number}: a vector of {len(vector)} numbers, and "
                    f"cnn.embedding_size is {size}. Make them agree."
                )
            found |= dict.fromkeys(indices, vector)

    require(bool(found), f"{path} has a vector for no training word. Each line is: word 0.1 0.2 …")
    logging.getLogger(__name__).info("%s covers %d of %d words.", path, len(found), len(vocabulary))
    known = np.stack(list(found.values()))
    embedding = np.random.default_rng(0).normal(0, known.std(), (len(vocabulary), size))
    embedding[list(found)] = known
    return embedding.astype(np.float32)
