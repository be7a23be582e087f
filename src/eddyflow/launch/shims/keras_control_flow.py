"""Lets the layers of Keras 2.2.4 be made in loops and branches, which TensorFlow refused."""

from __future__ import annotations

import warnings
from collections import defaultdict
from contextvars import ContextVar
from functools import wraps
from typing import Any

from eddyflow.api.layers.owned_variables import OwnedVariables
from eddyflow.graph import get_default_graph

_lambdas_own_variables = ContextVar("lambdas_own_variables", default=True)
_NOT_STORED = "The file has no weights for the layers inside a Lambda layer, so those keep their initial values."


def _number_layers_once(keras: Any) -> None:
    """A loop body that is traced again gives its unnamed layers the same names, and so the same variables."""
    backend = keras.backend.tensorflow_backend

    @wraps(backend.get_uid)
    def get_uid(prefix: str = "") -> int:
        graph = get_default_graph()
        counts = backend._GRAPH_UID_DICTS.setdefault(graph, defaultdict(int))
        graph.journal.put(counts, prefix, counts[prefix] + 1)
        return counts[prefix]

    backend.get_uid = keras.backend.get_uid = get_uid


def _make_learning_phase_outside(keras: Any) -> None:
    backend = keras.backend.tensorflow_backend
    stock = backend.learning_phase

    @wraps(stock)
    def learning_phase() -> Any:
        with get_default_graph().init_scope():
            return stock()

    backend.learning_phase = keras.backend.learning_phase = learning_phase


def _give_lambdas_their_variables(kind: Any) -> None:
    stock = kind.call

    @wraps(stock)
    def call(self: Any, inputs: Any, mask: Any = None) -> Any:
        if not _lambdas_own_variables.get():
            return stock(self, inputs, mask)
        owned = vars(self).setdefault("_owned", OwnedVariables())
        with owned.call(only_in_blocks=True):
            outputs = stock(self, inputs, mask)
        for variable in owned.variables:
            if variable not in self.weights:
                (self._trainable_weights if variable.trainable else self._non_trainable_weights).append(variable)
        return outputs

    kind.call = call


def _mark_untrained_weights(kind: Any) -> None:
    """Keras makes every variable trainable and sorts them in the layer, which a Lambda around it does not see."""
    stock = kind.add_weight

    @wraps(stock)
    def add_weight(self: Any, *args: Any, **kwargs: Any) -> Any:
        weight = stock(self, *args, **kwargs)
        if get_default_graph().building.block.parent is not None:
            weight._trainable = weight in self.trainable_weights
        return weight

    kind.add_weight = add_weight


def _load_files_without_lambda_weights(keras: Any) -> None:
    """Files that were written before a Lambda owned its variables have no weights for it."""
    saving = keras.engine.saving
    load_weights, load_model = saving.load_weights_from_hdf5_group, saving._deserialize_model

    @wraps(load_weights)
    def load_stored_weights(f: Any, layers: list[Any], reshape: bool = False) -> None:
        stored = sum(1 for group in f.values() if len(group.attrs.get("weight_names", ())))
        others = [layer for layer in layers if layer.weights and not isinstance(layer, keras.layers.Lambda)]
        if stored == len(others) < sum(1 for layer in layers if layer.weights):
            warnings.warn(_NOT_STORED, stacklevel=3)
            layers = others
        load_weights(f, layers, reshape)

    @wraps(load_model)
    def load_stored_model(f: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            return load_model(f, *args, **kwargs)
        except ValueError as error:
            if "You are trying to load a weight file" not in str(error):
                raise
        token = _lambdas_own_variables.set(False)
        try:
            model = load_model(f, *args, **kwargs)
        finally:
            _lambdas_own_variables.reset(token)
        warnings.warn(_NOT_STORED, stacklevel=3)
        return model

    saving.load_weights_from_hdf5_group, saving._deserialize_model = load_stored_weights, load_stored_model


def adjust(keras: Any) -> None:
    """Change the parts of a newly imported Keras that assume a graph without blocks."""
    _number_layers_once(keras)
    _make_learning_phase_outside(keras)
    _give_lambdas_their_variables(keras.layers.Lambda)
    _mark_untrained_weights(keras.layers.Layer)
    _load_files_without_lambda_weights(keras)
