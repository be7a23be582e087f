"""Reading the features of a whole batch of Examples or SequenceExamples from their bytes.

    Example         { 1: Features }                     Features     { 1: repeated { 1: key, 2: Feature } }
    SequenceExample { 1: Features, 2: FeatureLists }    FeatureLists { 1: repeated { 1: key, 2: FeatureList } }
    Feature         { 1: bytes, 2: floats, 3: int64s }  FeatureList  { 1: repeated Feature }

The routines take the form that protobuf libraries write, with packed numbers and each field once. The protobuf library
reads any other form, reports damage, and serves until the routines are compiled. A *span* is a start and an end.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from eddyflow.formats import protos
from eddyflow.graph import DType
from eddyflow.io_ops.files import parsed
from eddyflow.routines import Bytes, Ints, Routine, copy_bytes, wrapped

# Each is the tag of a field of that number that holds a length and then bytes.
_FIRST, _SECOND, _THIRD = 0x0A, 0x12, 0x1A
_TAGS = {"string": _FIRST, "float32": _SECOND, "int64": _THIRD}
_FEATURES, _FEATURE_LISTS = _FIRST, _SECOND
MISSING, _OTHER_KIND = -1, -2  # In place of a count.
_UNUSUAL = -3
_FIELDS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}
_FEWEST_RECORDS, _FEWEST_BYTES = 4, 2048  # Less is parsed more quickly than the routines' arrays are made.
_WORK_PER_FEATURE, _VALUES_PER_WORK = 2, 12


class _UnusualForm(Exception):
    pass


def _content(data: Bytes, at: int) -> int:
    """Where the content of the field at `at` starts. `_field_end` must have accepted that field."""
    at += 1
    while data[at] >= 128:
        at += 1
    return at + 1


def _field_end(data: Bytes, at: int, end: int) -> int:
    """Where the field at `at` ends, if it has a length and lies before `end`."""
    if at >= end or data[at] & 0x87 != 2:
        return _UNUSUAL
    size = 0
    shift = 0
    at += 1
    while at < end and shift < 35:
        size |= (data[at] & 127) << shift
        at += 1
        if data[at - 1] < 128:
            if at + size > end:
                return _UNUSUAL
            return at + size
        shift += 7
    return _UNUSUAL


def _hash(data: Bytes, start: int, end: int) -> int:
    total = 0
    for at in range(start, end):
        total = (total * 31 + data[at]) & 0xFFFFFFF
    return total


def _key_number(data: Bytes, start: int, end: int, keys: Bytes, key_ends: Ints, table: Ints, mask: int) -> int:
    place = _hash(data, start, end) & mask
    while table[place] != MISSING:
        key = table[place]
        if key_ends[key + 1] - key_ends[key] == end - start:
            at = start
            while at < end and data[at] == keys[key_ends[key] + at - start]:
                at += 1
            if at == end:
                return key
        place = (place + 1) & mask
    return MISSING


@Routine
def _find_keys(
    data: Bytes, ends: Ints, count: int, tag: int, keys: Bytes, key_ends: Ints, table: Ints, mask: int, spans: Ints
) -> int:
    """Set `spans[key, record]` to the value under each key, in the map that the field `tag` holds."""
    for record in range(count):
        at = ends[record]
        while at < ends[record + 1]:
            map_end = _field_end(data, at, ends[record + 1])
            if map_end < 0:
                return _UNUSUAL
            entry = map_end
            if data[at] == tag:
                entry = _content(data, at)
            while entry < map_end:
                entry_end = _field_end(data, entry, map_end)
                if entry_end < 0 or data[entry] != _FIRST:
                    return _UNUSUAL
                key_at = _content(data, entry)
                value_at = _field_end(data, key_at, entry_end)
                if value_at < 0 or _field_end(data, value_at, entry_end) != entry_end:
                    return _UNUSUAL
                if data[key_at] != _FIRST or data[value_at] != _SECOND:
                    return _UNUSUAL
                key = _key_number(data, _content(data, key_at), value_at, keys, key_ends, table, mask)
                if key != MISSING:
                    spans[2 * (key * count + record)] = _content(data, value_at)
                    spans[2 * (key * count + record) + 1] = entry_end
                entry = entry_end
            at = map_end
    return 0


def _items(data: Bytes, at: int, end: int, spans: Ints, first: int) -> int:
    """How many times the first field is repeated. Unless `first` is negative, their spans are stored from there on."""
    count = 0
    while at < end:
        item_end = _field_end(data, at, end)
        if item_end < 0 or data[at] != _FIRST:
            return _UNUSUAL
        if first >= 0:
            spans[2 * (first + count)] = _content(data, at)
            spans[2 * (first + count) + 1] = item_end
        count += 1
        at = item_end
    return count


def _value_count(data: Bytes, at: int, end: int, tag: int, unused: Ints) -> int:
    """How many values a Feature has, given that it should be of the kind `tag`."""
    if at == end:
        return MISSING
    if _field_end(data, at, end) != end or data[at] > _THIRD:
        return _UNUSUAL
    if data[at] != tag:
        return _OTHER_KIND
    at = _content(data, at)
    if tag == _FIRST or at == end:
        return _items(data, at, end, unused, -1)
    if _field_end(data, at, end) != end or data[at] != _FIRST:
        return _UNUSUAL
    at = _content(data, at)
    if tag == _SECOND:
        if (end - at) & 3:
            return _UNUSUAL
        return (end - at) >> 2
    if at < end and data[end - 1] >= 128:
        return _UNUSUAL
    count = 0
    for byte in range(at, end):
        count += 1 - (data[byte] >> 7)
    return count


@Routine
def _measure(data: Bytes, spans: Ints, groups: int, group_ends: Ints, tags: Ints, counts: Ints, totals: Ints) -> int:
    """Count the values of each Feature, or for a tag of 0 the steps of each FeatureList, and each group's total."""
    for group in range(groups):
        for feature in range(group_ends[group], group_ends[group + 1]):
            start = spans[2 * feature]
            count = MISSING
            if start != MISSING and tags[group]:
                count = _value_count(data, start, spans[2 * feature + 1], tags[group], spans)
            elif start != MISSING:
                count = _items(data, start, spans[2 * feature + 1], spans, -1)
            if count == _UNUSUAL or count == _OTHER_KIND:
                totals[0] = group
                return count
            counts[feature] = count
            if count > 0:
                totals[group] += count
    return 0


@Routine
def _decode(
    data: Bytes, spans: Ints, groups: int, group_ends: Ints, tags: Ints, counts: Ints, words: Ints, floats: Bytes
) -> int:
    """Store what `_measure` counted, in order: floats in `floats`, and int64s and spans in `words`."""
    word = 0
    float_byte = 0
    for group in range(groups):
        word += word & 1  # Spans start at an even place.
        for feature in range(group_ends[group], group_ends[group + 1]):
            if counts[feature] <= 0:
                continue
            at = spans[2 * feature]
            end = spans[2 * feature + 1]
            if tags[group]:
                at = _content(data, at)
            if tags[group] == _SECOND:
                copy_bytes(floats, float_byte, data, _content(data, at), 4 * counts[feature])
                float_byte += 4 * counts[feature]
            elif tags[group] == _THIRD:
                value = 0
                shift = 0
                for byte in range(_content(data, at), end):
                    value |= (data[byte] & 127) << (shift & 63)
                    shift += 7
                    if data[byte] < 128:
                        words[word] = wrapped(value)
                        word += 1
                        value = 0
                        shift = 0
            else:
                word += 2 * _items(data, at, end, words, word >> 1)
    return 0


class Values(NamedTuple):
    """The values under one key: all of them in a row, and how many each Feature has, or MISSING."""

    flat: np.ndarray
    counts: np.ndarray


class Steps(NamedTuple):
    """A feature list: the values of the steps of all records, and how many steps each record has, or MISSING."""

    values: Values
    lengths: np.ndarray


Wanted = tuple[tuple[str, DType], ...]  # Keys and their types.
Found = tuple[list[Values], list[Steps]]


def _ends(lengths: Sequence[int]) -> np.ndarray:
    return np.array([0, *lengths], np.int64).cumsum()


@lru_cache(256)
def _key_table(keys: tuple[str, ...]) -> tuple[bytes, np.ndarray, np.ndarray, int]:
    """The arguments with which `_key_number` finds a key: a hash table with open addressing."""
    texts = [key.encode(errors="surrogateescape") for key in keys]
    table = np.full(4 << len(texts).bit_length(), MISSING, np.int64)
    for number, text in enumerate(texts):
        place = _hash(bytearray(text), 0, len(text)) % len(table)
        while table[place] != MISSING:
            place = (place + 1) % len(table)
        table[place] = number
    return b"".join(texts), _ends(list(map(len, texts))), table, len(table) - 1


class _Batch:
    def __init__(self, records: Sequence[bytes]) -> None:
        self.data, self.ends, self.count = b"".join(records), _ends(list(map(len, records))), len(records)

    def spans(self, tag: int, wanted: Wanted) -> np.ndarray:
        """[key, record, 2]"""
        keys = [key for key, _ in wanted]
        distinct = tuple(dict.fromkeys(keys))
        spans = np.full((len(distinct), self.count, 2), MISSING, np.int64)
        if _find_keys(len(self.data), self.data, self.ends, self.count, tag, *_key_table(distinct), spans):
            raise _UnusualForm
        return spans if len(distinct) == len(keys) else spans[[distinct.index(key) for key in keys]]

    def read(self, spans: np.ndarray, sizes: list[int], wanted: Wanted, tags: list[int]) -> list[Values]:
        """The contents of `spans`, of which each key has its entry of `sizes`. Text and steps come as spans."""
        group_ends, counts, totals = _ends(sizes), np.empty(sum(sizes), np.int64), np.zeros(len(sizes), np.int64)
        arguments = self.data, spans, len(sizes), group_ends, np.array(tags, np.int64), counts
        if (fault := _measure(len(self.data), *arguments, totals)) == _OTHER_KIND:
            raise _other_kind(*wanted[totals[0]])
        if fault:
            raise _UnusualForm
        places, word, float_count = [], 0, 0
        for tag, total in zip(tags, totals.tolist()):
            word += word % 2
            if tag == _SECOND:
                places.append(slice(float_count, float_count := float_count + total))
            else:
                places.append(slice(word, word := word + (total if tag == _THIRD else 2 * total)))
        words, floats = np.empty(word, np.int64), np.empty(float_count, np.float32)
        _decode(len(self.data), *arguments, words, floats.view(np.uint8))
        bounds = group_ends.tolist()
        return [
            Values((floats if tag == _SECOND else words)[place], counts[start:end])
            for tag, place, start, end in zip(tags, places, bounds, bounds[1:])
        ]

    def values(self, spans: np.ndarray, sizes: list[int], wanted: Wanted) -> list[Values]:
        tags = [_TAGS[dtype.name] for _, dtype in wanted]
        found = self.read(spans, sizes, wanted, tags)
        return [
            Values(sliced_text(self.data, values.flat), values.counts) if tag == _FIRST else values
            for tag, values in zip(tags, found)
        ]

    def features(self, wanted: Wanted) -> list[Values]:
        return self.values(self.spans(_FEATURES, wanted), [self.count] * len(wanted), wanted) if wanted else []

    def feature_lists(self, wanted: Wanted) -> list[Steps]:
        if not wanted:
            return []
        lists = self.read(self.spans(_FEATURE_LISTS, wanted), [self.count] * len(wanted), wanted, [0] * len(wanted))
        spans = np.concatenate([steps.flat for steps in lists])
        found = self.values(spans, [len(steps.flat) // 2 for steps in lists], wanted)
        return [Steps(values, steps.counts) for values, steps in zip(found, lists)]


def sliced_text(data: bytes, spans: np.ndarray) -> np.ndarray:
    """A vector of strings, from a flat array of their starts and ends."""
    bounds = iter(spans.tolist())
    return np.array([data[start:end] for start, end in zip(bounds, bounds)], object)


def _by_routines(records: Sequence[bytes], features: Wanted, lists: Wanted | None) -> Found:
    batch = _Batch(records)
    return batch.features(features), batch.feature_lists(lists or ())


def _by_library(records: Sequence[bytes], features: Wanted, lists: Wanted | None) -> Found:
    if lists is None:
        maps = [parsed(protos.Example, record).features.feature for record in records]
        return [_gathered([each.get(key) for each in maps], key, dtype) for key, dtype in features], []
    examples = [parsed(protos.SequenceExample, record) for record in records]
    found = []
    for key, dtype in lists:
        steps = [example.feature_lists.feature_list.get(key) for example in examples]
        lengths = np.array([MISSING if each is None else len(each.feature) for each in steps], np.int64)
        flat = [feature for each in steps if each is not None for feature in each.feature]
        found.append(Steps(_gathered(flat, key, dtype), lengths))
    maps = [example.context.feature for example in examples]
    return [_gathered([each.get(key) for each in maps], key, dtype) for key, dtype in features], found


def _gathered(features: list[Any], key: str, dtype: DType) -> Values:
    field, counts = _FIELDS[dtype.name], []
    flat: list[Any] = []
    for feature in features:
        kind = None if feature is None else feature.WhichOneof("kind")
        if kind not in (None, field):
            raise _other_kind(key, dtype)
        values = getattr(feature, kind).value[:] if kind else []
        counts.append(len(values) if kind else MISSING)
        flat += values
    return Values(np.array(flat, dtype.numpy), np.array(counts, np.int64))


def _other_kind(key: str, dtype: DType) -> ValueError:
    return ValueError(f"Key: {key}. Data types don't match: expected {dtype.name}, but the record has another")


def scan(records: Sequence[bytes], features: Wanted, lists: Wanted | None = None) -> Found:
    """What Examples hold under the keys in `features`, or with `lists`, what SequenceExamples hold."""
    routines = _find_keys, _measure, _decode
    is_small = len(records) < _FEWEST_RECORDS and sum(map(len, records)) < _FEWEST_BYTES
    if not is_small and all([routine.is_hot(0) for routine in routines]):
        with suppress(_UnusualForm):
            return _by_routines(records, features, lists)
    found = _by_library(records, features, lists)
    if not is_small:
        every = [*found[0], *(steps.values for steps in found[1])]
        work = sum(_WORK_PER_FEATURE * len(counts) + len(flat) // _VALUES_PER_WORK for flat, counts in every)
        for routine in routines:
            routine.is_hot(work)
    return found
