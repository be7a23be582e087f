"""Working out what kind of file a path names, and describing what it holds."""

from __future__ import annotations

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from eddyflow.api.saving import saved_models
from eddyflow.formats import atomic, checkpoints, messages, protos, records
from eddyflow.formats.checkpoints import state, table
from eddyflow.formats.graph_import import import_graph
from eddyflow.formats.nodes import split_input
from eddyflow.graph import Graph, Loop, Operation, Tensor, as_dtype, definition, dtypes, errors, shapes

# Nodes that nothing uses, but that are no result of the model.
_NOT_RESULTS = re.compile(r"Const|Placeholder.*|Variable.*|Var.*Op|Switch|Enter|Shape.*|Assign.*|.*Summary")
_MACHINERY = re.compile(r"(^|/)(gradients(_\d+)?|save(_\d+)?|Initializer)/|/(read|switch_[tf]|Read/ReadVariableOp)$")


@dataclass
class Report:
    title: str
    sections: list[tuple[str, list[Sequence[str]]]] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)

    def add(self, heading: str, rows: Iterable[Sequence[str]]) -> None:
        self.sections.append((heading, list(rows)))

    def text(self, limit: int | None = None) -> str:
        lines = [self.title]
        for heading, rows in self.sections:
            shown = rows[:limit]
            widths = [max(map(len, column)) for column in zip(*shown)]
            lines += ["", heading if rows else f"{heading}: none"]
            lines += ["  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in shown]
            if len(shown) < len(rows):
                lines.append(f"  ... and {len(rows) - len(shown)} more (--all lists them)")
        # Names come from the file, and must not be able to drive the terminal.
        return "\n".join("".join(char if char.isprintable() else "?" for char in line) for line in lines)


def describe(path: str) -> Report:
    if os.path.isdir(path):
        return _folder(path)
    if prefix := checkpoints.prefix_of(path):
        return _checkpoint(prefix)
    if not os.path.exists(path):
        if checkpoints.exists(path):
            return _checkpoint(path)
        raise OSError(f"{path} is not a file, a folder or the prefix of a checkpoint")
    folder, name = os.path.split(path)
    if name in (saved_models.SAVED_MODEL_FILENAME_PB, saved_models.SAVED_MODEL_FILENAME_PBTXT, "checkpoint"):
        return _folder(folder or ".")
    with open(path, "rb") as file:
        start = file.read(64)
        file.seek(max(0, file.seek(0, os.SEEK_END) - len(table.MAGIC)))
        if file.read() == table.MAGIC:
            return _checkpoint(path)
    if (compression := _record_compression(path, start)) is not None:
        return _records(path, compression)
    return _message_file(path)


def _folder(folder: str) -> Report:
    if saved_models.contains_saved_model(folder):
        return _saved_model(folder)
    latest = state.latest_checkpoint(folder)
    indexes = sorted(atomic.files_beside(os.path.join(folder, ""), r".*\.index"), key=os.path.getmtime)
    if latest is None and not indexes:
        raise OSError(f"The folder {folder} holds no SavedModel and no checkpoint")
    report = _checkpoint(latest or indexes[-1].removesuffix(".index"))
    if len(indexes) > 1:
        report.add("Checkpoints in this folder", [[os.path.basename(path).removesuffix(".index")] for path in indexes])
    return report


def _checkpoint(prefix: str) -> Report:
    report = Report(f"Checkpoint ({'V2' if os.path.exists(prefix + '.index') else 'V1'}) {prefix}")
    _add_stored(report, prefix)
    if os.path.exists(prefix + ".meta"):
        try:
            _add_meta_graph(report, messages.read_message(prefix + ".meta", protos.MetaGraphDef), variables=False)
        except ValueError as error:
            report.add("Graph", [[f"{prefix}.meta cannot be read: {error}"]])
    return report


def _add_stored(report: Report, prefix: str) -> None:
    stored = checkpoints.open_checkpoint(prefix).tensors
    count = sum(math.prod(each.dims) for each in stored.values())
    report.add(
        f"Variables ({len(stored)}, with {count:,} values)",
        [
            [name, each.dtype.name, shapes.show(each.dims), f"in {len(each.regions)} parts" * (len(each.regions) > 1)]
            for name, each in sorted(stored.items())
        ],
    )


def _saved_model(folder: str) -> Report:
    report = Report(f"SavedModel {folder}")
    for meta_graph in saved_models.parse_saved_model(folder).meta_graphs:
        report.add("Meta graph with the tags", [[", ".join(meta_graph.meta_info_def.tags)]])
        _add_meta_graph(report, meta_graph, variables=False)
    if checkpoints.exists(prefix := saved_models.get_variables_path(folder)):
        _add_stored(report, prefix)
    return report


def _message_file(path: str) -> Report:
    """The three kinds can often be parsed as each other, so the right one is that which has well-formed nodes."""
    causes = []
    for kind in (protos.GraphDef, protos.MetaGraphDef, protos.SavedModel):
        try:
            message = messages.read_message(path, kind)
        except ValueError as error:
            causes.append(str(error))
            continue
        if kind is protos.GraphDef:
            message = protos.MetaGraphDef(graph_def=message)
        meta_graphs = message.meta_graphs if kind is protos.SavedModel else [message]
        nodes = [node for meta_graph in meta_graphs for node in meta_graph.graph_def.node]
        if nodes and all(node.name and node.op for node in nodes):
            report = Report(f"{kind.DESCRIPTOR.name} {path}")
            for meta_graph in meta_graphs:
                _add_meta_graph(report, meta_graph)
            return report
    cause = causes[0] if causes else "it holds no graph"
    raise ValueError(f"{path} is not a TensorFlow file that can be shown: {cause}")


def _described(tensor: Tensor) -> list[str]:
    return [tensor.name, tensor.dtype.base_dtype.name, shapes.show(tensor.dims)]


def _add_meta_graph(report: Report, meta_graph: Any, variables: bool = True) -> None:
    for key, signature in sorted(meta_graph.signature_def.items()):
        report.add(
            f"Signature {key} ({signature.method_name})",
            [
                [
                    side,
                    name,
                    info.name or "(sparse)",
                    _type_name(info.dtype),
                    shapes.show(shapes.as_dims(info.tensor_shape)),
                ]
                for side, infos in (("input", signature.inputs), ("output", signature.outputs))
                for name, info in sorted(infos.items())
            ],
        )
    if assets := saved_models.assets_of(meta_graph):
        report.add("Assets", [[asset.filename, asset.tensor_info.name] for asset in assets])
    graph, nodes = Graph(), meta_graph.graph_def.node
    unbound = {name for node in nodes for name, _ in map(split_input, node.input) if name.startswith("$unbound")}
    if unbound:
        report.add("Inputs that input_map must bind", [[name] for name in sorted(unbound)])
        return
    import_graph(graph, meta_graph.graph_def, op_list=meta_graph.meta_info_def.stripped_op_list)
    report.graphs.append(graph)
    ops = graph.get_operations()
    report.add(
        "Inputs",
        [
            [*_described(op.outputs[0]), "optional" * (op.type == "PlaceholderWithDefault")]
            for op in ops
            if op.type.startswith("Placeholder") and op.outputs and not _MACHINERY.search(op.name)
        ],
    )
    used = {split_input(text)[0] for node in nodes for text in node.input}
    ends = [
        graph.get_operation_by_name(node.name)
        for node in nodes
        if node.name not in used and not _NOT_RESULTS.fullmatch(node.op) and not _MACHINERY.search(node.name)
    ]
    outputs = [tensor for op in ends if op.block is graph.root for tensor in op.outputs]
    outputs.sort(key=lambda tensor: tensor.dtype is dtypes.int32)  # Those are mostly sizes and counters left over.
    report.add("Outputs (what no other node uses)", map(_described, outputs))
    if variables:
        report.add("Variables", [_described(each) for op in ops for each in op.outputs if each.variable_op is op])
    report.add("Loops", [_loop_row(op) for op in ops if isinstance(op.construct, Loop)])
    lacking = [op for op in ops if isinstance(op.definition, definition.Unsupported)]
    counts, examples = Counter(op.definition.type for op in lacking), {op.definition.type: op for op in lacking[::-1]}
    report.add(
        "Unsupported ops (a run fails only if it needs one)",
        [
            [
                name,
                f"{count} of {len(nodes)} nodes",
                f"such as {examples[name].name}",
                getattr(examples[name].definition, "reason", ""),
            ]
            for name, count in sorted(counts.items())
        ],
    )


def _type_name(number: int) -> str:
    with suppress(TypeError):
        return as_dtype(number).name
    return "unknown"


def _loop_row(op: Operation) -> list[str]:
    loop, outer = op.construct, op.block.enclosing_loop()
    return [
        op.name,
        f"{len(loop.params)} loop variables",
        f"{sum(1 for _ in loop.body.all_ops())} ops in the body",
        f"inside {outer.op.name}" if outer else "",
    ]


def _record_compression(path: str, start: bytes) -> str | None:
    """How the file is compressed, if it begins with a record."""
    compression = "GZIP" if start.startswith(b"\x1f\x8b") else "ZLIB" if start.startswith(b"x") else ""
    for candidate in dict.fromkeys(["", compression]):
        with suppress(errors.DataLossError):
            if next(records.read_records(path, candidate), None):
                return candidate
    return None


def _records(path: str, compression: str) -> Report:
    from google.protobuf.message import DecodeError

    count, is_events, seen = 0, False, Counter[tuple[str, ...]]()
    for count, (_, data) in enumerate(records.read_records(path, compression), 1):
        is_events |= count == 1 and b"brain.Event" in data
        with suppress(DecodeError):
            if is_events:
                event = protos.Event.FromString(data)
                seen.update((value.tag, value.WhichOneof("value") or "") for value in event.summary.value)
            elif count == 1:
                for name, feature in protos.Example.FromString(data).features.feature.items():
                    kind = feature.WhichOneof("kind")
                    seen[name, kind or "empty"] = len(getattr(feature, kind).value) if kind else 0
    kind = "Event file" if is_events else f"TFRecord file ({compression})" if compression else "TFRecord file"
    report = Report(f"{kind} {path}, with {count:,} records")
    report.add(
        "Summaries" if is_events else "Features of the first record",
        [[*key, f"{number} values"] for key, number in sorted(seen.items())],
    )
    return report
