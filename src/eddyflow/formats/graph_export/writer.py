"""Writing the ops of a block as the nodes of the graph or of one function."""

from __future__ import annotations

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from eddyflow.formats import protos
from eddyflow.formats.foreign import OWN_OP, element_attrs, mark_function, own_op_mark
from eddyflow.formats.graph_export import handles
from eddyflow.formats.graph_export.element_functions import body_of, ops_of_functions
from eddyflow.formats.graph_export.own_ops import EXPANSIONS, HOST_ONLY
from eddyflow.formats.graph_export.threads import Thread, Threads, has_no_step, token_for
from eddyflow.formats.nodes import input_name, make_node, stored_attrs
from eddyflow.graph import Block, Branch, Dims, DType, Element, Graph, Loop, Operation, Tensor, definition, dtypes, nest
from eddyflow.graph.element_function import ElementFunction
from eddyflow.ops import raw
from eddyflow.ops.core import lists

_SMALL = 4096  # Constants with more elements than this are stored as one value, if they are all zeros.
_CALL = {"_disable_call_shape_inference": True}  # TensorFlow 1.15 can crash on the shape of a list that a call returns.


class Export:
    """What the writers of one graph share."""

    def __init__(self, graph: Graph, functions: dict[str, Any]) -> None:
        self.graph, self.functions = graph, functions
        self.threads, self.resources = Threads(graph), handles.resource_variables(graph)
        self.hidden = ops_of_functions(graph)
        self._own: dict[Any, str] = {}

    def add_function(self, label: str, function: Any) -> Any:
        """Name a function by its content, so that two graphs in one process cannot clash."""
        digest = hashlib.sha256(function.SerializeToString(deterministic=True)).hexdigest()
        function.signature.name = f"{label}_{digest[:12]}"
        self.functions[function.signature.name] = function
        return protos.NameAttrList(name=function.signature.name)

    def own_function(self, op_type: str, attrs: dict[str, Any], inputs: Sequence[tuple[DType, Element | None]]) -> str:
        """The name of the function that stands for one of our own ops on inputs of these kinds."""
        attrs = {key: value for key, value in attrs.items() if key != "taped"}  # A file cannot keep that promise.
        key = (op_type, *sorted(attrs.items()), *inputs)
        if key not in self._own:
            # TensorFlow inlines these nodes under the call's name, where they must not meet the call's own inputs.
            with Graph().as_default() as scratch, scratch.name_scope("expansion"):
                params = [raw.Placeholder(dtype=dtype) for dtype, _ in inputs]
                for param, (_, element) in zip(params, inputs):
                    param.element = element
                results = nest.flatten(EXPANSIONS[op_type](attrs, *params))
                writer = Writer(Export(scratch, self.functions), (scratch.root,), params=params, add_shapes=False)
                writer.write_block(scratch.root)
                function = writer.function([(writer.value(tensor), tensor.dtype) for tensor in results])
            plain = make_node("", "", **{name: value for name, value in attrs.items() if name != "element"})
            mark_function(function, own_op_mark(op_type, plain.attr))
            self._own[key] = self.add_function(f"Eddyflow{op_type}", function).name
        return self._own[key]


class Writer:
    """Within a function, a value from outside is captured: it becomes a further argument."""

    def __init__(
        self,
        export: Export,
        blocks: tuple[Block, ...],
        outer: Writer | None = None,
        params: Sequence[Any] | None = None,
        captures: dict[str, DType] | None = None,
        add_shapes: bool = True,
    ) -> None:
        self.export, self.blocks, self.outer, self.add_shapes = export, blocks, outer, add_shapes
        self.in_function, self.params = params is not None, list(params or [])
        self.captures = {} if captures is None else captures  # By their names outside. Shared within a construct.
        self.nodes: list[Any] = []
        self.is_stateful = False
        # The present names of arguments, threads and tokens.
        self.known: dict[Any, str] = {param: f"arg{position}" for position, param in enumerate(self.params)}
        self._written = {param.op for param in self.params if isinstance(param, Tensor)}
        self._added: set[str] = set()

    # Names

    def _output(self, node: str, arg: str = "output", index: int = 0, position: int | None = None) -> str:
        """Functions count a node's outputs within each named argument, and graphs count through all of them."""
        if self.in_function:
            return f"{node}:{arg}:{index}"
        return input_name(node, index if position is None else position)

    def _add(self, name: str, op_type: str, inputs: Sequence[str], arg: str = "output", **attrs: Any) -> str:
        """Add a node that stands for no op, and return its output."""
        chosen, number = name, 0
        while chosen in self._added or chosen in self.export.graph._nodes_by_name:
            number += 1
            chosen = f"{name}_{number}"
        self._added.add(chosen)
        self.nodes.append(make_node(chosen, op_type, inputs, **attrs))
        return self._output(chosen, arg)

    def _constant(self, name: str, value: Any, dtype: DType, controls: Sequence[str] = ()) -> str:
        return self._add(name, "Const", controls, value=np.array(value, dtype.numpy), dtype=dtype)

    def _after(self, name: str, value: str, dtype: DType) -> str:
        """A control input that waits for `value`."""
        return "^" + self._add(name, "Identity", [value], T=dtype).split(":")[0]

    def _captured(self, outside: str, dtype: DType) -> str:
        self.captures.setdefault(outside, dtype)
        return f"captured{list(self.captures).index(outside)}"

    def _stored_type(self, tensor: Tensor) -> DType:
        is_handle = tensor.op in self.export.resources
        return dtypes.resource if is_handle else tensor.dtype.base_dtype

    def _holds(self, op: Operation) -> bool:
        return op.block in self.blocks

    def _name(self, tensor: Tensor) -> str:
        op = tensor.op
        if tensor in self.known:
            return self.known[tensor]
        if not self._holds(op):
            assert self.outer is not None
            self.known[tensor] = self._captured(self.outer._name(tensor), self._stored_type(tensor))
            return self.known[tensor]
        self._repeat_from_test(op)
        if op.type in EXPANSIONS:
            return self._output(op.name, f"result{tensor.value_index}", 0, tensor.value_index)
        if op.outputs[0].dtype._is_ref_dtype and op.outputs[0].variable_op in self.export.resources:
            return self._output(op.name, "value")  # An assign's result is a read after it.
        index, args = tensor.value_index, op.definition.spec.outputs
        if op.type in (*HOST_ONLY, "Tape", "ReadMarks") or (op.type in handles.READERS and not handles.targets(op)):
            args = []  # They are written as ops with one argument, named `output`.
        for arg in args:
            if index < len(arg.dtypes(op.attrs)):
                return self._output(op.name, arg.name, index, tensor.value_index)
            index -= len(arg.dtypes(op.attrs))
        return self._output(op.name, index=index)

    def _repeat_from_test(self, op: Operation) -> None:
        """A loop's body is a function of its own, so it computes again what it uses of the condition."""
        if op.block is not self.blocks[-1] and op not in self._written:
            inner = [] if op.construct is None else [each for block in op.construct.blocks for each in block.all_ops()]
            if any(each.definition.effect or each.definition.has_state for each in (op, *inner)):
                raise NotImplementedError(
                    f"A GraphDef cannot hold a loop whose body uses '{op.name}', which is an op "
                    "with an effect in its condition"
                )
            self._write(op)

    def value(self, tensor: Tensor, reader: str = "", controls: Sequence[str] = ()) -> str:
        """The name of the tensor's value. A resource variable is read anew."""
        if not (tensor.is_live and tensor.variable_op in self.export.resources):
            return self._name(tensor)
        return self._add(
            f"{reader}/ReadVariableOp",
            "ReadVariableOp",
            [self._name(tensor.variable_op.outputs[0]), *controls],
            "value",
            dtype=tensor.dtype.base_dtype,
        )

    def _token(self, awaited: Operation, thread: Thread | None) -> str:
        """A value that is ready once `awaited`, which lies in another block, has run."""
        if (thread.top.parent if thread else awaited.block) not in self.blocks:
            assert self.outer is not None
            return self._captured(self.outer._token(awaited, thread), dtypes.bool)
        if thread is not None:
            self._repeat_from_test(thread.top.op)
            return self._thread_output(thread.top.op, thread)
        if awaited not in self.known:
            self._repeat_from_test(awaited)
            self.known[awaited] = self._constant(f"{awaited.name}/done", True, dtypes.bool, [f"^{awaited.name}"])
        return self.known[awaited]

    def _controls(self, op: Operation) -> list[str]:
        found = []
        for awaited in op.control_inputs:
            if has_no_step(awaited):
                continue
            if awaited.block in self.blocks and not self._holds(awaited):
                continue  # It is outside a dataset's function, and has run before the dataset is made.
            if awaited.block in self.blocks:
                self._repeat_from_test(awaited)
                found.append(f"^{awaited.name}")
                continue
            key = awaited, token_for(op, awaited)
            if key not in self.known:
                self.known[key] = self._after(f"{awaited.name}/awaited", self._token(*key), dtypes.bool)
            found.append(self.known[key])
        return found

    # Ops

    def write_block(self, block: Block) -> None:
        hidden = self.export.hidden if block.parent is None else ()
        self.write_ops([op for op in block.ops if op not in hidden])
        for thread in self.export.threads.updated_in[block]:
            self._update(thread)

    def write_ops(self, ops: Sequence[Operation]) -> None:
        # A gradient's view of a variable is taken just before the op that it differentiates.
        reads = defaultdict(list)
        for op in ops:
            if op.type == "ValueRead":
                reads[op.attrs["reader"]].append(op)
        for op in ops:
            for each in (*reads[op], op):
                if each not in self._written:
                    self._write(each)

    def _write(self, op: Operation) -> None:
        self._written.add(op)
        self.is_stateful |= op.definition.effect or op.definition.has_state
        controls = self._controls(op.attrs["reader"] if op.type == "ValueRead" else op)
        if isinstance(op.construct, Loop):
            node = self._loop(op, op.construct, controls)
        elif isinstance(op.construct, Branch):
            node = self._branch(op, op.construct, controls)
        else:
            node = self._special(op, controls) or self._plain(op, controls)
        node.input.extend(dict.fromkeys(name for name in controls if name not in node.input))
        node.device = op.device
        if op.construct is None and op.outputs and node.op != "AssignVariableOp":
            more = element_attrs(op.outputs[0].element)
            if self.add_shapes or op.type in EXPANSIONS:
                shapes = [() if node.op == "VarHandleOp" else tensor.dims for tensor in op.outputs]
                more["_output_shapes"] = shapes
            node.MergeFrom(make_node("", "", **more))
        self.nodes.append(node)

    def _special(self, op: Operation, controls: list[str]) -> Any:
        """The node of an op that is not exported under its own type and inputs."""
        first = op.outputs[0] if op.outputs else None
        if op in self.export.resources:
            return make_node(
                op.name, "VarHandleOp", dtype=op.attrs["dtype"], shape=op.outputs[0].dims, shared_name=op.name
            )
        if first is not None and first.is_live and first.variable_op in self.export.resources:
            return make_node(op.name, "ReadVariableOp", [first.variable_op.name], dtype=first.dtype.base_dtype)
        if op.type == "Tape":
            self._repeat_from_test(op.attrs["construct"].op)
            items = self._thread_output(op.attrs["construct"].op, Thread(op, op.attrs["construct"], True))
            return make_node(op.name, "Identity", [items], T=dtypes.variant)
        if op.type == "ValueRead":
            return make_node(op.name, "Identity", [self.value(op.inputs[0], op.name, controls)], T=op.attrs["T"])
        # These two only catch a mistake, a second read of a TensorArray's item, and are left out.
        if op.type == "ReadMarks":
            return make_node(op.name, "Const", value=np.zeros(0, np.uint8), dtype=dtypes.uint8)
        if op.type == "MarkRead":
            return make_node(op.name, "NoOp")
        if isinstance(op.definition, definition.Unsupported) and hasattr(op.definition, "reason") and not op.outputs:
            inputs = [
                self._constant(f"{op.name}/condition", False, dtypes.bool, controls),
                self._constant(f"{op.name}/reason", op.definition.reason.encode(), dtypes.string, controls),
            ]
            return make_node(op.name, "Assert", inputs, T=[dtypes.string])
        return None

    def _plain(self, op: Operation, controls: list[str]) -> Any:
        targets = handles.targets(op)
        on_resources = any(op.inputs[position].variable_op in self.export.resources for position in targets)
        for tensor in [op.inputs[position] for position in targets]:
            # An assign's result or a loop variable: the variable is taken directly, once that is ready.
            if not tensor.is_live and (on_resources or not tensor.dtype._is_ref_dtype):
                controls.append(self._after(f"{op.name}/after", self._name(tensor), tensor.dtype.base_dtype))
        inputs = [
            self.value(tensor, op.name, controls)
            if position not in targets
            else self._name(
                tensor if tensor.dtype._is_ref_dtype and not on_resources else tensor.variable_op.outputs[0]
            )
            for position, tensor in enumerate(op.inputs)
        ]
        if op.type in EXPANSIONS:
            kinds = [(tensor.dtype.base_dtype, tensor.element) for tensor in op.inputs]
            return make_node(op.name, self.export.own_function(op.type, op.attrs, kinds), inputs, **_CALL)
        op_type = op.definition.type if isinstance(op.definition, definition.Unsupported) else op.type
        node = make_node(op.name, op_type, inputs, **(_constant_attrs(op) or stored_attrs(op)))
        if op.type in HOST_ONLY or not self._add_functions(op, node):
            own = own_op_mark(op.type, node.attr)
            return make_node(
                op.name,
                "PyFunc",
                inputs,
                token=f"eddyflow.{op.type}",
                **{OWN_OP: own},
                Tin=[t.dtype.base_dtype for t in op.inputs],
                Tout=[t.dtype for t in op.outputs],
            )
        if op.type in handles.READERS and not targets:
            self.nodes += handles.read_from_value(node, int(op.inputs[0].dtype.base_dtype), self.in_function)
        if not on_resources:
            return node
        self.is_stateful = True
        handles.use_resources(node)
        if not (op.outputs and op.outputs[0].dtype._is_ref_dtype):
            return node
        variable = op.outputs[0].variable_op
        if op.name == variable.name + "/Assign" and not op.outputs[0].consumers() and not self.in_function:
            return node  # An initializer, which a VariableDef must name.
        write = self._add(f"{op.name}/write", node.op, [*inputs, *controls], **node.attr).split(":")[0]
        return make_node(op.name, "ReadVariableOp", [inputs[0], f"^{write}"], dtype=variable.attrs["dtype"])

    def _add_functions(self, op: Operation, node: Any) -> bool:
        """Give a dataset op's node its functions, and what they capture. False if a file cannot hold them."""
        definition, position = op.definition, 0
        if not definition.functions:
            return True
        inputs = {}
        for arg in definition.spec.inputs:
            inputs[arg.name] = node.input[position : (position := position + len(arg.dtypes(op.attrs)))]
        for attr, argument in definition.functions.items():
            if op.attrs[attr] is None or (body := body_of(op.attrs[attr], bool(argument))) is None:
                return False
            writer = _ElementWriter(self, op.attrs[attr], body)
            node.attr[attr].func.CopyFrom(self.export.add_function(f"Dataset_{attr}", writer.written()))
            for arg in definition.spec.inputs:
                if arg.name == argument:
                    inputs[argument] = list(writer.captures)
                    node.attr[arg.type_list_attr].list.type[:] = map(int, writer.captures.values())
        node.input[:] = [name for names in inputs.values() for name in names]
        return True

    # Threads

    def _thread_output(self, op: Operation, thread: Thread) -> str:
        return self._output(op.name, index=len(op.outputs) + self.export.threads.through[op.construct].index(thread))

    def _own(
        self, name: str, op_type: str, attrs: dict[str, Any], inputs: list[str], kinds: list[Any], element: Element
    ) -> str:
        return self._add(
            name, self.export.own_function(op_type, attrs, kinds), inputs, "result0", **element_attrs(element), **_CALL
        )

    def _thread_input(self, op: Operation, thread: Thread) -> str:
        name = f"{thread.op.name}/start"
        if thread.top is not op.construct:
            return self.known[thread]
        if not thread.is_tape:
            return self._constant(name, True, dtypes.bool)
        element, size = thread.op.outputs[0].element, self._constant(name + "/size", 0, dtypes.int32)
        attrs = {"element": element, "growable": True}
        return self._own(name, "ListNew", attrs, [size], [(dtypes.int32, None)], element)

    def _update(self, thread: Thread) -> None:
        op, name = thread.op, f"{thread.op.name}/next"
        if not thread.is_tape:
            self._repeat_from_test(op)
            self.known[thread] = self._add(name, "Identity", [self.known[thread], f"^{op.name}"], T=dtypes.bool)
            return
        item = op.inputs[0]
        index = self._name(thread.top.index) if isinstance(thread.top, Loop) else self._constant(name, 0, dtypes.int32)
        kinds = [(dtypes.variant, None), (dtypes.int32, None), (item.dtype.base_dtype, None)]
        inputs, attrs = [self.known[thread], index, self.value(item, name)], {"T": item.dtype.base_dtype}
        self.known[thread] = self._own(name, "ListSet", attrs, inputs, kinds, lists.element_of(item))

    # Loops and branches

    def function(self, results: Sequence[tuple[str, DType]]) -> Any:
        """Call this once all functions of the construct are written, since they must take the same captures."""
        function = protos.FunctionDef(node_def=self.nodes, signature={"is_stateful": self.is_stateful})
        for position, param in enumerate(self.params):
            function.signature.input_arg.add(name=f"arg{position}", type=int(param.dtype))
        for position, dtype in enumerate(self.captures.values()):
            function.signature.input_arg.add(name=f"captured{position}", type=int(dtype))
        for position, (name, dtype) in enumerate(results):
            function.signature.output_arg.add(name=f"result{position}", type=int(dtype.base_dtype))
            function.ret[f"result{position}"] = name
        return function

    def _results(self, op: Operation, tensors: Sequence[Tensor]) -> list[tuple[str, DType]]:
        return [(self.value(tensor, op.name), tensor.dtype) for tensor in tensors]

    def _threads_out(self, threads: list[Thread]) -> list[tuple[str, DType]]:
        return [(self.known[thread], thread.dtype) for thread in threads]

    def _construct(
        self, op: Operation, inputs: list[str], inner: Sequence[Writer], dims: list[Dims], **attrs: Any
    ) -> Any:
        threads = self.export.threads.through[op.construct]
        inputs = [*inputs, *(self._thread_input(op, thread) for thread in threads), *inner[0].captures]
        self.known.update({thread: self._thread_output(op, thread) for thread in threads})
        self.is_stateful |= any(writer.is_stateful for writer in inner)
        # Lowering lets TensorFlow prune the outputs that a run does not need, as we do.
        return make_node(op.name, op.type, inputs, output_shapes=dims, _lower_using_switch_merge=True, **attrs)

    def _loop(self, op: Operation, loop: Loop, controls: list[str]) -> Any:
        threads, captures = self.export.threads.through[loop], dict[str, DType]()
        params = [*loop.params, loop.index, *threads]
        test = Writer(self.export, (loop.test,), self, params, captures)
        body = Writer(self.export, loop.blocks, self, params, captures)
        test.write_block(loop.test)
        more = test._results(op, [loop.predicate])
        for inner in loop.test.ops:
            if inner.construct is not None and set(self.export.threads.through[inner.construct]) & set(threads):
                body._repeat_from_test(inner)
        body.write_block(loop.body)
        results = body._results(op, loop.body.results)
        one = body._constant(f"{op.name}/one", 1, dtypes.int32)
        count = body._add(f"{op.name}/count", "Add", [body._name(loop.index), one], "z", T=dtypes.int32)
        results += [(count, dtypes.int32), *body._threads_out(threads)]
        results += [(f"captured{position}", dtype) for position, dtype in enumerate(captures.values())]
        starts = [self.value(tensor, op.name, controls) for tensor in op.inputs]
        dims = [param.dims for param in loop.params] + [()] * (1 + len(threads)) + [None] * len(captures)
        return self._construct(
            op,
            [*starts, self._constant(f"{op.name}/zero", 0, dtypes.int32)],
            [test, body],
            dims,
            T=[dtype.base_dtype for _, dtype in results],
            parallel_iterations=1,
            cond=self.export.add_function("while_cond", test.function(more)),
            body=self.export.add_function("while_body", body.function(results)),
        )

    def _branch(self, op: Operation, branch: Branch, controls: list[str]) -> Any:
        threads, captures = self.export.threads.through[branch], dict[str, DType]()
        arms = [Writer(self.export, (block,), self, threads, captures) for block in branch.blocks]
        results = []
        for arm, block in zip(arms, branch.blocks):
            arm.write_block(block)
            results.append(arm._results(op, block.results) + arm._threads_out(threads))
        first, second = (
            self.export.add_function(label, arm.function(result))
            for label, arm, result in zip(("cond_true", "cond_false"), arms, results)
        )
        return self._construct(
            op,
            [self.value(op.inputs[0], op.name, controls)],
            arms,
            [tensor.dims for tensor in op.outputs] + [()] * len(threads),
            Tcond=dtypes.bool,
            Tin=[thread.dtype for thread in threads] + list(captures.values()),
            Tout=[dtype.base_dtype for _, dtype in results[0]],
            then_branch=first,
            else_branch=second,
        )


class _ElementWriter(Writer):
    """Writes a dataset's function. Its ops lie in the root block, where the rest of the graph is outside it."""

    def __init__(self, outer: Writer, function: ElementFunction, body: list[Operation]) -> None:
        super().__init__(outer.export, (outer.export.graph.root,), outer, function.params)
        self.traced, self.body, self.members = function, body, set(body)

    def _holds(self, op: Operation) -> bool:
        return op in self.members

    def written(self) -> Any:
        self.write_ops(self.body)
        waits = [f"^{op.name}" for op in self.traced.targets]
        results = []
        for tensor in self.traced.results:
            dtype = tensor.dtype.base_dtype
            results.append((self._add("result", "Identity", [self.value(tensor, "result"), *waits], T=dtype), dtype))
        return self.function(results)


def _constant_attrs(op: Operation) -> dict[str, Any] | None:
    """The attributes of a large constant that is all zeros, such as an optimizer's first state."""
    value = op.attrs.get("value") if op.type == "Const" else None
    if value is None or value.size <= _SMALL or value.dtype.kind not in "biuf" or not any(value.strides):
        return None
    if value.any() or np.signbit(value).any():
        return None
    return {"value": np.broadcast_to(np.zeros((), value.dtype), value.shape), "dtype": op.attrs["dtype"]}
