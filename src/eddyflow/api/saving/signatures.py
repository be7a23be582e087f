"""The signatures of a SavedModel: which tensors a served method takes and gives."""

from __future__ import annotations

from typing import Any

from eddyflow.api.array.sparse_tensor import SparseTensor
from eddyflow.formats import protos
from eddyflow.graph import Graph, Operation, Tensor, dtypes, errors, get_default_graph

DEFAULT_SERVING_SIGNATURE_DEF_KEY = "serving_default"
DEFAULT_TRAIN_SIGNATURE_DEF_KEY, DEFAULT_EVAL_SIGNATURE_DEF_KEY = "train", "eval"
CLASSIFY_INPUTS = PREDICT_INPUTS = REGRESS_INPUTS = "inputs"
PREDICT_OUTPUTS = REGRESS_OUTPUTS = "outputs"
CLASSIFY_OUTPUT_CLASSES, CLASSIFY_OUTPUT_SCORES = "classes", "scores"
CLASSIFY_METHOD_NAME = "tensorflow/serving/classify"
PREDICT_METHOD_NAME = "tensorflow/serving/predict"
REGRESS_METHOD_NAME = "tensorflow/serving/regress"
SUPERVISED_TRAIN_METHOD_NAME = "tensorflow/supervised/training"
SUPERVISED_EVAL_METHOD_NAME = "tensorflow/supervised/eval"


def build_tensor_info(tensor: Any) -> Any:
    """A TensorInfo with the name, dtype and shape of a Tensor or a SparseTensor."""
    if hasattr(tensor, "row_splits"):
        raise NotImplementedError("A signature cannot hold a RaggedTensor. Give its `values` and `row_splits` instead.")
    info = protos.TensorInfo(dtype=int(tensor.dtype), tensor_shape=tensor.get_shape().as_proto())
    if hasattr(tensor, "dense_shape"):
        for part in ("values", "indices", "dense_shape"):
            setattr(info.coo_sparse, f"{part}_tensor_name", getattr(tensor, part).name)
    else:
        info.name = tensor.name
    return info


def build_tensor_info_from_op(op: Operation | Tensor) -> Any:
    """A TensorInfo that has only the name of an op."""
    return protos.TensorInfo(name=op.name, tensor_shape={"unknown_rank": True})


def get_element_from_tensor_info(tensor_info: Any, graph: Graph | None = None, import_scope: str | None = None) -> Any:
    """The op or tensor of a graph that a TensorInfo names."""
    name = f"{import_scope}/{tensor_info.name}" if import_scope else tensor_info.name
    return (graph or get_default_graph()).as_graph_element(name)


def get_tensor_from_tensor_info(tensor_info: Any, graph: Graph | None = None, import_scope: str | None = None) -> Any:
    """The Tensor or SparseTensor of a graph that a TensorInfo names."""

    def tensor(name: str) -> Tensor:
        return (graph or get_default_graph()).get_tensor_by_name(f"{import_scope}/{name}" if import_scope else name)

    if tensor_info.name:
        return tensor(tensor_info.name)
    if not tensor_info.HasField("coo_sparse"):
        raise ValueError(f"The TensorInfo names no tensor: {tensor_info}")
    parts = [getattr(tensor_info.coo_sparse, f"{part}_tensor_name") for part in ("indices", "values", "dense_shape")]
    return SparseTensor(*map(tensor, parts))


def build_signature_def(inputs: Any = None, outputs: Any = None, method_name: str | None = None) -> Any:
    """A SignatureDef from dicts of TensorInfos and a method name."""
    return protos.SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)


def op_signature_def(op: Operation | Tensor, key: str) -> Any:
    """A SignatureDef whose one output, under `key`, names an op."""
    return build_signature_def(outputs={key: build_tensor_info_from_op(op)})


def load_op_from_signature_def(signature_def: Any, key: str, import_scope: str | None = None) -> Any:
    """The op of the default graph that `op_signature_def` recorded."""
    try:
        return get_element_from_tensor_info(dict(signature_def.outputs)[key], import_scope=import_scope)
    except KeyError as error:
        raise errors.NotFoundError.of(f"The op of the signature '{key}' is not in the graph: {error}") from None


def _signature(inputs: dict[str, Any], outputs: dict[str, Any], method_name: str) -> Any:
    taken, given = (
        {key: build_tensor_info(tensor) for key, tensor in side.items() if tensor is not None}
        for side in (inputs, outputs)
    )
    signature = build_signature_def(taken, given, method_name)
    if not is_valid_signature(signature):
        raise ValueError(f"These tensors do not make a signature for {method_name}: {inputs} and {outputs}")
    return signature


def predict_signature_def(inputs: dict[str, Any], outputs: dict[str, Any]) -> Any:
    """The SignatureDef of a model with the given dicts of input and output tensors."""
    return _signature(inputs or {}, outputs or {}, PREDICT_METHOD_NAME)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    """The SignatureDef of a model from serialized Examples to predicted numbers."""
    return _signature({REGRESS_INPUTS: examples}, {REGRESS_OUTPUTS: predictions}, REGRESS_METHOD_NAME)


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    """The SignatureDef of a model from serialized Examples to classes and scores."""
    outputs = {CLASSIFY_OUTPUT_CLASSES: classes, CLASSIFY_OUTPUT_SCORES: scores}
    return _signature({CLASSIFY_INPUTS: examples}, outputs, CLASSIFY_METHOD_NAME)


def _supervised_signature(method_name: str, inputs: dict[str, Tensor], *outputs: dict[str, Tensor] | None) -> Any:
    if not inputs:
        raise ValueError(f"A signature for {method_name} needs inputs")
    return build_signature_def(
        {key: build_tensor_info(tensor) for key, tensor in inputs.items()},
        {key: build_tensor_info(tensor) for group in outputs for key, tensor in (group or {}).items()},
        method_name,
    )


def supervised_train_signature_def(
    inputs: dict[str, Tensor],
    loss: dict[str, Tensor] | None,
    predictions: dict[str, Tensor] | None = None,
    metrics: dict[str, Tensor] | None = None,
) -> Any:
    """The signature of an exported training graph."""
    return _supervised_signature(SUPERVISED_TRAIN_METHOD_NAME, inputs, loss, predictions, metrics)


def supervised_eval_signature_def(
    inputs: dict[str, Tensor],
    loss: dict[str, Tensor] | None,
    predictions: dict[str, Tensor] | None = None,
    metrics: dict[str, Tensor] | None = None,
) -> Any:
    """The signature of an exported evaluation graph."""
    return _supervised_signature(SUPERVISED_EVAL_METHOD_NAME, inputs, loss, predictions, metrics)


def is_valid_signature(signature_def: Any) -> bool:
    """Whether a SignatureDef has the form of a classification, a regression or a prediction."""
    if signature_def is None or not signature_def.inputs or not signature_def.outputs:
        return False
    if signature_def.method_name == PREDICT_METHOD_NAME:
        return True
    text, number = int(dtypes.string), int(dtypes.float32)
    allowed = {
        REGRESS_METHOD_NAME: {(REGRESS_OUTPUTS, number)},
        CLASSIFY_METHOD_NAME: {(CLASSIFY_OUTPUT_CLASSES, text), (CLASSIFY_OUTPUT_SCORES, number)},
    }
    inputs, outputs = (
        {(key, info.dtype) for key, info in side.items()} for side in (signature_def.inputs, signature_def.outputs)
    )
    return inputs == {(CLASSIFY_INPUTS, text)} and outputs <= allowed.get(signature_def.method_name, set())
