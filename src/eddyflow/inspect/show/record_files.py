"""Describing TFRecord files, event files, and folders of event files as TensorBoard reads them."""

from __future__ import annotations

import os
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import DecodeError

from eddyflow.formats import protos, records
from eddyflow.graph import errors
from eddyflow.inspect.show.graphs import add_meta_graph
from eddyflow.inspect.show.report import Report
from eddyflow.inspect.targets import counted


def compression_of(path: str, start: bytes) -> str | None:
    """How the file is compressed, if it begins with a record. `start` is its first bytes."""
    candidates = [name for name, magic in (("", b""), ("GZIP", b"\x1f\x8b"), ("ZLIB", b"x")) if start.startswith(magic)]
    for candidate in candidates:
        with suppress(errors.DataLossError):
            if next(records.read_records(path, candidate), None):
                return candidate
    return None


def describe_records(path: str, compression: str) -> Report:
    stream = records.read_records(path, compression)
    _, first = next(stream)
    if b"brain.Event" in first:
        report = Report(f"Event file {path}")
        add_events(report, {"": [path]}, compression)
        return report
    kind = f"TFRecord file ({compression})" if compression else "TFRecord file"
    report = Report(f"{kind} {path}, with {counted(1 + sum(1 for _ in stream), 'record')}")
    rows = []
    with suppress(DecodeError):
        for name, feature in sorted(protos.Example.FromString(first).features.feature.items()):
            held = feature.WhichOneof("kind")
            rows.append([name, held or "empty", f"{len(getattr(feature, held).value) if held else 0} values"])
    report.add("Features of the first record", rows)
    return report


def runs_in(folder: str) -> dict[str, list[str]]:
    """The event files of each run. As for TensorBoard, a run is any folder that holds some."""
    return {
        os.path.relpath(parent, folder): [os.path.join(parent, name) for name in found]
        for parent, _, names in sorted(os.walk(folder))
        if (found := sorted(name for name in names if "tfevents" in name))
    }


@dataclass
class _Series:
    count: int = 0
    first_step: int = 0
    last_step: int = 0
    last_value: str = ""

    def add(self, step: int, value: Any) -> None:
        if not self.count:
            self.first_step = step
        self.count += 1
        self.last_step = step
        if value.WhichOneof("value") == "simple_value":
            self.last_value = f"last {value.simple_value:.6g}"

    def cells(self) -> list[str]:
        return [counted(self.count, "value"), f"steps {self.first_step} to {self.last_step}", self.last_value]


def add_events(report: Report, runs: dict[str, list[str]], compression: str = "") -> None:
    """List the runs' summaries, and describe the last graph that they hold unless the report has one."""
    damaged, graph_event = [], None
    for run, paths in runs.items():
        series: dict[tuple[str, str], _Series] = defaultdict(_Series)
        for path in paths:
            try:
                for _, data in records.read_records(path, compression):
                    event = protos.Event.FromString(data)
                    if event.graph_def or event.meta_graph_def:
                        graph_event = event
                    for value in event.summary.value:
                        series[value.tag, value.WhichOneof("value") or ""].add(event.step, value)
            except (errors.DataLossError, DecodeError) as error:  # A run that goes on may end in half a record.
                damaged.append([path, str(error)])
        heading = "Summaries" if run in ("", ".") else f"Summaries of the run {run}"
        report.add(heading, [[*key, *each.cells()] for key, each in sorted(series.items())])
    report.add_if_any("Event files that could be read only in part", damaged)
    if graph_event is not None and not report.graphs:
        try:
            meta_graph = protos.MetaGraphDef.FromString(graph_event.meta_graph_def)
            meta_graph.graph_def.MergeFromString(graph_event.graph_def)
            add_meta_graph(report, meta_graph)
        except (DecodeError, ValueError) as error:
            report.add("Graph", [[f"It cannot be read: {error}"]])
