"""The private functions that TensorFlow Probability, tf_slim and TF-Hub call."""
import collections

import numpy as np
import tensorflow as tf
from record import emit
from tensorflow.python import pywrap_tensorflow
from tensorflow.python.feature_column import feature_column
from tensorflow.python.framework import common_shapes, op_def_registry
from tensorflow.python.layers import utils
from tensorflow.python.ops import control_flow_ops, metrics_impl, nn_ops
from tensorflow.python.util.lazy_loader import LazyLoader

fed = tf.placeholder(tf.bool, [])
emit("constant", [pywrap_tensorflow.TF_TryEvaluateConstant_wrapper(x.graph._c_graph, x._as_tf_output()) is None for x in (tf.constant(1) < 2, fed)])
emit("formats", [utils.convert_data_format("channels_first", 3), utils.convert_data_format("channels_last", 5), utils.normalize_padding("SAME")])
emit("broadcast", common_shapes.broadcast_shape(tf.TensorShape([3, 1]), tf.TensorShape([2, 1, 4])).as_list())
definitions = op_def_registry.get_registered_ops()
emit("stateful", {name: definitions[name].is_stateful for name in "VariableV2 VarHandleOp HashTableV2 RandomUniform Const Placeholder Switch".split()})
emit("lazy", [LazyLoader("lazy", globals(), "json").dumps([1]), lazy.__name__])


class Squares(feature_column._DenseColumn, collections.namedtuple("Squares", "key")):
    name = "squares"
    _variable_shape = tf.TensorShape([1, 1])
    _parse_example_spec = {"x": tf.FixedLenFeature([1], tf.float32)}

    def _transform_feature(self, inputs):
        return inputs.get(self.key) ** 2

    def _get_dense_tensor(self, inputs, weight_collections=None, trainable=None):
        return inputs.get(self)[:, None] * tf.get_variable("scale", initializer=3.0)


image = tf.constant(np.arange(9, dtype=np.float32).reshape(1, 3, 3, 1))
guesses, truth, weights = metrics_impl._remove_squeezable_dimensions(tf.constant([[0.2], [0.9], [0.6]]), tf.constant([0, 1, 0]), tf.constant([[1.0], [2.0], [4.0]]))
results = {
    "case": control_flow_ops._case_helper(tf.cond, [(~fed, lambda: tf.constant(1)), (fed, lambda: tf.constant(2))], lambda: tf.constant(3), True, "case"),
    "column": tf.feature_column.input_layer({"x": [2.0, 3.0]}, [Squares("x")]),
    "convolution": nn_ops.Convolution(image.shape, tf.TensorShape([2, 2, 1, 1]), "VALID", dilation_rate=[2, 2])(image, tf.ones([2, 2, 1, 1])),
    "counts": metrics_impl._confusion_matrix_at_thresholds(truth, guesses, [0.1, 0.7], weights, ("tp", "fp"))[1],
    "precision": metrics_impl._streaming_sparse_average_precision_at_top_k(tf.constant([[1, 3]], tf.int64), tf.constant([[0, 1, 3]]))[1],
}
with tf.Session() as session:
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    emit("results", session.run(results, {fed: True}))
emit("spec", sorted(tf.feature_column.make_parse_example_spec([Squares("x")])))
