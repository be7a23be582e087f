"""Sequence columns through sequence_input_layer, and columns as configs."""
import json

import numpy as np
import tensorflow as tf
from record import emit, raises
from tensorflow.python.feature_column import feature_column, serialization

fc = tf.feature_column
steps = [[0, 0], [0, 1], [2, 0]]
features = {"word": tf.SparseTensor(steps, ["b", "z", "a"], [3, 2]), "id": tf.SparseTensor(steps, tf.constant([2, 0, 1], tf.int64), [3, 2]),
            "point": tf.SparseTensor([[0, 0], [0, 1], [0, 2], [0, 3], [2, 0], [2, 1]], np.arange(6, dtype=np.float32), [3, 4])}
old = tf.contrib.feature_column
word = old.sequence_categorical_column_with_vocabulary_list("word", ["a", "b"], num_oov_buckets=1)
columns = [feature_column._embedding_column(word, 2, initializer=tf.constant_initializer(np.arange(6.0))),
           feature_column._indicator_column(old.sequence_categorical_column_with_identity("id", 3)),
           old.sequence_numeric_column("point", 2, default_value=-1.0)]
read = old.sequence_input_layer(features, columns)
with tf.Session() as session:
    session.run([tf.global_variables_initializer(), tf.tables_initializer()])
    emit("read", [list(session.run(read)), read[0].shape.as_list()[-1], [variable.op.name for variable in tf.global_variables()]])
with raises("not_for_input_layer", ValueError):
    fc.input_layer(features, columns[:1])

ages = fc.bucketized_column(fc.numeric_column("age", default_value=3.0), [30, 45])
job = fc.categorical_column_with_vocabulary_list("job", ["cook", "clerk"])
plain = [fc.indicator_column(fc.crossed_column([ages, job, "town"], 7)), fc.categorical_column_with_hash_bucket("town", 5),
         fc.weighted_categorical_column(fc.categorical_column_with_identity("id", 4), "weight")]
text = json.dumps(serialization.serialize_feature_columns(plain), sort_keys=True)
emit("configs", text)
emit("read_back", [column.name for column in serialization.deserialize_feature_columns(json.loads(text))])
emit("equal", [ages == fc.bucketized_column(fc.numeric_column("age", default_value=3.0), [30, 45]), ages == job, len({job, job._replace(key="job")})])
