"""The second protocol of feature columns, their Keras layers, and their configs."""

import numpy as np
import tensorflow as tf
from record import emit
from tensorflow.python.feature_column import feature_column_v2 as second
from tensorflow.python.feature_column import serialization

fc = tf.feature_column
features = {"x": tf.constant([[0.5, 3.0], [1.5, -1.0]]), "a": tf.constant([[0, 2], [1, -1]]), "b": tf.constant([2, 2])}
x = fc.numeric_column("x", 2)
a, b = (fc.categorical_column_with_identity(key, 3) for key in "ab")
buckets, embedded = fc.bucketized_column(x, [1.0]), fc.embedding_column(a, 4)
shared = tf.compat.v2.feature_column.shared_embeddings([b, a], 2)


class Doubled(second.CategoricalColumn):
    name, num_buckets, parse_example_spec, parents, _is_v2_column = "doubled", 5, {}, [a], True
    _get_config = _from_config = None

    def transform_feature(self, transformation_cache, state_manager):
        ids = a.get_sparse_tensors(transformation_cache, state_manager).id_tensor
        return tf.SparseTensor(ids.indices, ids.values * 2, ids.dense_shape)

    def get_sparse_tensors(self, transformation_cache, state_manager):
        return self.IdWeightPair(transformation_cache.get(self, state_manager), None)


by_column, cache = {}, second.FeatureTransformationCache(features)
layer, model = tf.keras.layers.DenseFeatures([x, *shared]), second.LinearModel([x, embedded, Doubled()], 2)
state = second._StateManagerImpl(tf.keras.layers.Layer(), True)
embedded.create_state(state)
results = [layer(features, by_column), by_column[shared[1]], model(features)]
results += [buckets.get_dense_tensor(cache, None), embedded.get_dense_tensor(cache, state)]
emit("variables", sorted(variable.op.name for variable in tf.global_variables()))
emit("output_shape", list(layer.compute_output_shape((7,))))
emit("kinds", [isinstance(buckets, second.DenseColumn), isinstance(a, second.DenseColumn), embedded._is_v2_column])
with tf.Session() as session:
    for variable in tf.global_variables():
        shape = variable.shape.as_list()
        variable.load(np.cos(np.arange(np.prod(shape))).reshape(shape), session)
    for number, value in enumerate(session.run(results)):
        emit(f"result_{number}", value)

copies = serialization.deserialize_feature_columns(serialization.serialize_feature_columns([x, buckets, embedded]))
emit("copies", [copies[1].source_column is copies[0], copies[1].parents == [x], x._get_config()["shape"] == (2,)])
emit("stddev", copies[2].initializer.stddev)

made = {}
fc.linear_model(features, [embedded], cols_to_vars=made)
emit("cols_to_vars", [variable.op.name.rpartition("/")[2] for variable in made[embedded]])
