"""The names that modules had in earlier releases. Pickles and Keras files name a class by its module."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

from eddyflow.importing import Alias, after_import

# Former name -> present name, both under `eddyflow.`. A package's entry covers its modules.
MOVED = {
    "keras.attention": "keras.layers.attention",
    "keras.base": "keras.engine.layer",
    "keras.recurrent": "keras.layers.cells",
    "api.additions": "api.framework.additions",
    "api.app": "api.platform.app",
    "api.arrays": "api.array.arrays",
    "api.assign": "api.state.assign",
    "api.bank_names": "api.state.bank_names",
    "api.banks": "api.state.banks",
    "api.batching": "api.io.input_producers",
    "api.branches": "api.control_flow.branches",
    "api.callbacks": "api.control_flow.callbacks",
    "api.checks": "api.control_flow.checks",
    "api.clipping": "api.numerical.clipping",
    "api.compat": "api.framework.compat",
    "api.contraction": "api.linear_algebra.einsum",
    "api.contrib": "contrib",
    "api.counting": "api.numerical.counting",
    "api.dataflow": "api.control_flow.dataflow",
    "api.devices": "api.sessions.devices",
    "api.event_files": "api.summary.event_files",
    "api.flags": "api.platform.flags",
    "api.fourier": "api.numerical.fourier",
    "api.functional": "api.control_flow.functional",
    "api.gathering": "api.array.gathering",
    "api.gfile": "api.io.gfile",
    "api.gradients": "api.framework.gradients",
    "api.graphs": "api.framework.graphs",
    "api.hoisting": "api.state.hoisting",
    "api.initializers": "api.state.initializers",
    "api.integrate": "api.numerical.integrate",
    "api.legacy": "api.internal",
    "api.linalg": "api.linear_algebra.linalg",
    "api.linear_operators": "api.linear_algebra.linear_operators",
    "api.logs": "api.platform.logs",
    "api.lookup": "api.array.lookup",
    "api.loops": "api.control_flow.loops",
    "api.losses": "api.nn.losses",
    "api.math": "api.numerical.math",
    "api.media": "api.io.media",
    "api.mnist": "contrib.mnist",
    "api.modules": "api.state.modules",
    "api.nest": "api.framework.nest",
    "api.ordering": "api.numerical.sorting",
    "api.parsing": "api.io.parsing",
    "api.partitioned": "api.state.partitioned",
    "api.products": "api.linear_algebra.matmul",
    "api.profiler": "api.sessions.profiler",
    "api.quantization": "api.numerical.quantization",
    "api.queue_runners": "api.io.queue_runners",
    "api.queues": "api.io.queues",
    "api.random": "api.numerical.random",
    "api.readers": "api.io.readers",
    "api.rearranging": "api.array.rearranging",
    "api.records": "api.io.records",
    "api.reductions": "api.numerical.reductions",
    "api.session": "api.sessions.session",
    "api.session_call": "api.sessions.call",
    "api.session_handles": "api.sessions.handles",
    "api.session_partial": "api.sessions.partial",
    "api.signal": "api.numerical.signal",
    "api.sparse": "api.array.sparse",
    "api.sparse_tensor": "api.array.sparse_tensor",
    "api.special": "api.numerical.special",
    "api.specs": "api.framework.specs",
    "api.strings": "api.array.strings",
    "api.structures": "api.control_flow.structures",
    "api.summaries": "api.summary.summaries",
    "api.summary_writers": "api.summary.summary_writers",
    "api.templates": "api.state.templates",
    "api.tensor_array": "api.control_flow.tensor_array",
    "api.tensor_protos": "api.framework.tensor_protos",
    "api.testing": "testing",
    "api.training.contrib": "contrib.optimizers",
    "api.tridiagonal": "api.linear_algebra.tridiagonal",
    "api.variable_scope": "api.state.variable_scope",
    "api.variable_sets": "api.state.variable_sets",
    "api.variable_store": "api.state.variable_store",
    "api.variables": "api.state.variables",
    "api.weighting": "api.nn.weighting",
    "api.wrapping": "api.framework.wrapping",
    "inputs": "io_ops",
    "launch.distutils": "launch.shims.distutils",
    "launch.retired": "launch.shims.retired",
    "launch.scipy_misc": "launch.shims.scipy_misc",
    "ops.activations": "ops.nn.activations",
    "ops.arrays": "ops.conversion",
    "ops.audio": "ops.media.audio",
    "ops.basic": "ops.core.basic",
    "ops.callbacks": "ops.core.callbacks",
    "ops.candidates": "ops.sampling.candidates",
    "ops.checkpoints": "io_ops.checkpoints",
    "ops.checks": "ops.core.checks",
    "ops.collectives": "ops.distributed.collectives",
    "ops.communicator": "ops.distributed.communicator",
    "ops.control": "ops.core.control",
    "ops.convolution": "ops.nn.convolution",
    "ops.diagonals": "ops.array.diagonals",
    "ops.elementwise": "ops.numerical.elementwise",
    "ops.factorizations": "ops.linear_algebra.factorizations",
    "ops.fake_quantization": "ops.nn.fake_quantization",
    "ops.fft": "ops.numerical.fft",
    "ops.gathering": "ops.array.gathering",
    "ops.handles": "ops.core.handles",
    "ops.hashing": "ops.text.hashing",
    "ops.image_boxes": "ops.media.image_boxes",
    "ops.image_codecs": "ops.media.image_codecs",
    "ops.image_colors": "ops.media.image_colors",
    "ops.image_resizing": "ops.media.image_resizing",
    "ops.image_warping": "ops.media.image_warping",
    "ops.index_arithmetic": "ops.array.index_arithmetic",
    "ops.linalg": "ops.linear_algebra.linalg",
    "ops.list_value": "ops.core.list_value",
    "ops.lists": "ops.core.lists",
    "ops.normalization": "ops.nn.normalization",
    "ops.ordering": "ops.numerical.sorting",
    "ops.partitions": "ops.array.partitions",
    "ops.philox": "ops.sampling.philox",
    "ops.pooling": "ops.nn.pooling",
    "ops.printing": "ops.core.printing",
    "ops.products": "ops.linear_algebra.matmul",
    "ops.random": "ops.sampling.random",
    "ops.rearranging": "ops.array.rearranging",
    "ops.recurrent_blocks": "ops.nn.recurrent_blocks",
    "ops.reductions": "ops.numerical.reductions",
    "ops.run_state": "ops.imported.run_state",
    "ops.scatter": "ops.core.scatter",
    "ops.segments": "ops.numerical.segments",
    "ops.sequence_decoding": "ops.nn.sequence_decoding",
    "ops.shaping": "ops.array.shaping",
    "ops.slicing": "ops.array.slicing",
    "ops.softmax": "ops.nn.softmax",
    "ops.special": "ops.numerical.special",
    "ops.strings": "ops.text.strings",
    "ops.tables": "ops.text.lookup",
    "ops.tapes": "ops.core.tapes",
    "ops.tensor_lists": "ops.imported.tensor_lists",
    "ops.training": "ops.nn.optimizers",
    "ops.variables": "ops.core.variables",
    "compiler.program": "compiler.backends.cpu.runtime.program",
    "ops.windows": "ops.nn.windows",
}

# Present module -> a function or class that was defined there -> the module that defines it now, and any new name.
MOVED_MEMBERS = {
    "api.array.strings": dict.fromkeys(
        ["bytes_split", "split", "string_split", "unicode_decode", "unicode_encode", "unicode_split"], "api.ragged.text"
    ),
    "api.control_flow.callbacks": {"py_function": "api.functions.py_function"},
    "api.feature_columns.columns": {
        f"categorical_column_with_{kind}": "api.feature_columns.ids"
        for kind in ("hash_bucket", "identity", "vocabulary_file", "vocabulary_list")
    },
    "api.feature_columns.models": dict.fromkeys(
        ["EmbeddingColumn", "IndicatorColumn", "shared_embedding_columns"], "api.feature_columns.embeddings"
    ),
    "api.internal.decorators": {
        "do_not_convert": "api.autograph.public",
        **dict.fromkeys(("fn_args", "get_func_name", "getfullargspec", "has_kwargs"), "api.internal.introspection"),
    },
    "api.saving.checkpoint_utils": {"warm_start": "api.saving.warm_starting"},
    "compiler.backends.cpu.runtime.program": {"Program": "compiler.backends.cpu.runtime.program:NativeProgram"},
    "contrib.graph_editor": {
        "get_backward_walk_ops": "contrib.graph_editor.walks",
        "graph_replace": "contrib.graph_editor.copying",
    },
    "contrib.learn": {"ModeKeys": "api.saving.exporting"},
}


def present_name(module: str) -> str | None:
    """What a module is called now, or None if it has not moved."""
    parts = module.split(".")
    if parts[0] != "eddyflow":
        return None
    for end in range(len(parts), 1, -1):
        if home := MOVED.get(".".join(parts[1:end])):
            return ".".join(["eddyflow", home, *parts[end:]])
    return None


class _Finder:
    def find_spec(
        self, fullname: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        del path, target  # The full name decides.
        home = present_name(fullname)
        return Alias.spec(fullname, home) if home else None


def _forward_members(homes: dict[str, str], module: ModuleType) -> None:
    def member(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")
        home, _, new_name = homes[name].partition(":")
        return getattr(import_module(f"eddyflow.{home}"), new_name or name)

    vars(module)["__getattr__"] = member


def install() -> None:
    """Let each former name be imported."""
    # First, or a moved package's modules would be found on its path and run a second time under the former name.
    sys.meta_path.insert(0, _Finder())
    for module, homes in MOVED_MEMBERS.items():
        after_import(f"eddyflow.{module}", partial(_forward_members, homes))
