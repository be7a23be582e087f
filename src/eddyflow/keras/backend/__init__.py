"""`tf.keras.backend`. A function that is not in these modules is Keras's, which computes the same."""

from typing import Any

from eddyflow.keras.backend.functions import Function, function
from eddyflow.keras.backend.numerics import (
    binary_crossentropy,
    cast,
    categorical_crossentropy,
    dropout,
    in_test_phase,
    in_train_phase,
    resize_images,
    sparse_categorical_crossentropy,
    switch,
)
from eddyflow.keras.backend.recurrence import rnn
from eddyflow.keras.backend.sessions import (
    batch_get_value,
    batch_set_value,
    clear_session,
    eval,
    get_graph,
    get_session,
    get_value,
    manual_variable_initialization,
    set_session,
    set_value,
    track_variable,
)
from eddyflow.keras.backend.settings import (
    cast_to_floatx,
    epsilon,
    floatx,
    get_uid,
    image_data_format,
    learning_phase,
    learning_phase_scope,
    reset_uids,
    set_epsilon,
    set_floatx,
    set_image_data_format,
    set_learning_phase,
)
from eddyflow.keras.backend.tensors import (
    count_params,
    eye,
    int_shape,
    is_keras_tensor,
    is_placeholder,
    is_tensor,
    moving_average_update,
    name_scope,
    ones,
    placeholder,
    random_normal_variable,
    random_uniform_variable,
    variable,
    zeros,
)
from eddyflow.keras.borrowing import borrowed


def __getattr__(name: str) -> Any:
    return borrowed("backend", name)
