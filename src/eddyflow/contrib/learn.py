"""The parts of tf.contrib.learn that programs use without an Estimator."""

from __future__ import annotations

import pickle
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from eddyflow.formats.atomic import write_file
from eddyflow.ops.paths import local_path

TOKENIZER_RE = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z][a-z]+(?=[A-Z])|[\'\w\-]+")


class LearnModeKeys:
    """The names that `tf.contrib.learn` gives the modes of training, evaluation and inference."""

    TRAIN, EVAL, INFER = "train", "eval", "infer"

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in (cls.TRAIN, cls.EVAL, cls.INFER):
            raise ValueError(f"Invalid mode {key}.")


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    """Yield the list of the words of each text."""
    return map(TOKENIZER_RE.findall, iterator)


class CategoricalVocabulary:
    """Numbers for categories, in order of arrival until trimmed. 0 is the unknown category."""

    def __init__(self, unknown_token: str = "<UNK>", support_reverse: bool = True) -> None:
        del support_reverse  # The reverse mapping is always kept.
        # Programs read these three attributes.
        self._mapping: dict[Any, int] = {unknown_token: 0}
        self._reverse_mapping: list[Any] = [unknown_token]
        self._freq: Counter[Any] = Counter()
        self._freeze = False

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        self._freeze = freeze

    def get(self, category: Any) -> int:
        if category not in self._mapping and not self._freeze:
            self._mapping[category] = len(self._mapping)
            self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: Any, count: int = 1) -> None:
        if self.get(category):
            self._freq[category] += count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keep the categories whose count lies strictly between the limits, most frequent first."""
        ranked = sorted(self._freq, key=lambda each: (-self._freq[each], isinstance(each, str), each))
        ceiling = max_frequency if max_frequency > 0 else np.inf
        kept = [each for each in ranked if min_frequency < self._freq[each] < ceiling]
        self._freq = Counter({each: self._freq[each] for each in kept})
        self._reverse_mapping[1:] = kept
        self._mapping = {each: number for number, each in enumerate(self._reverse_mapping)}

    def reverse(self, class_id: int) -> Any:
        return self._reverse_mapping[class_id]


class VocabularyProcessor:
    """Turns documents into rows of word numbers, cut or padded to one length."""

    def __init__(
        self, max_document_length: int, min_frequency: int = 0, vocabulary: Any = None, tokenizer_fn: Any = None
    ) -> None:
        self.max_document_length, self.min_frequency = max_document_length, min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer = tokenizer_fn or tokenizer

    def fit(self, raw_documents: Iterable[str], unused_y: Any = None) -> VocabularyProcessor:
        del unused_y  # It is there for scikit-learn's pipelines.
        for words in self._tokenizer(raw_documents):
            for word in words:
                self.vocabulary_.add(word)
        if self.min_frequency > 0:
            self.vocabulary_.trim(self.min_frequency)
        self.vocabulary_.freeze()
        return self

    def transform(self, raw_documents: Iterable[str]) -> Iterator[np.ndarray]:
        for words in self._tokenizer(raw_documents):
            ids = [self.vocabulary_.get(word) for word in list(words)[: self.max_document_length]]
            yield np.array(ids + [0] * (self.max_document_length - len(ids)), np.int64)

    def fit_transform(self, raw_documents: Iterable[str], unused_y: Any = None) -> Iterator[np.ndarray]:
        del unused_y  # It is there for scikit-learn's pipelines.
        return self.fit(raw_documents).transform(raw_documents)

    def reverse(self, documents: Any) -> Iterator[str]:
        return (" ".join(map(self.vocabulary_.reverse, ids)) for ids in documents)

    def save(self, filename: str) -> None:
        write_file(filename, pickle.dumps(self))

    @classmethod
    def restore(cls, filename: str) -> VocabularyProcessor:
        """The file is a pickle, as TensorFlow's is, and so can run code: restore only files that you trust."""
        with open(local_path(filename), "rb") as file:
            return pickle.load(file)
