"""Tensors that a session keeps from one run to the next, under a name."""

from __future__ import annotations

import uuid

from eddyflow.graph import Context, Dims, Op, Operation, Value, register


def _store(context: Context) -> dict[bytes, Value]:
    return context.resource("session_tensors", dict)


def _held(context: Context, handle: Value) -> Value:
    if handle.item() not in _store(context):
        raise ValueError(f"The session holds no tensor with the handle {handle.item()!r}")
    return _store(context)[handle.item()]


@register
class GetSessionHandle(Op):
    signature = "value: T -> handle: string"
    effect = True
    differentiable = False

    def shape(self, op: Operation) -> Dims:
        return ()

    def run(self, context: Context, op: Operation, value: Value) -> Value:
        handle = f"{op.name};{uuid.uuid4().hex}".encode()
        _store(context)[handle] = value.copy()
        return handle


@register
class GetSessionTensor(Op):
    signature = "handle: string -> value: dtype"
    effect = True
    differentiable = False

    def run(self, context: Context, op: Operation, handle: Value) -> Value:
        value, wanted = _held(context, handle), op.outputs[0].dtype
        if value.dtype != wanted.numpy:
            raise ValueError(f"The handle is that of a tensor of type {value.dtype}, not {wanted.name}")
        return value


@register
class DeleteSessionTensor(Op):
    signature = "handle: string ->"
    effect = True

    def run(self, context: Context, op: Operation, handle: Value) -> None:
        _held(context, handle)
        del _store(context)[handle.item()]
