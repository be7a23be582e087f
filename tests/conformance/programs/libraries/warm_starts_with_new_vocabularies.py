"""Starting from a checkpoint of objects, and initializers that rearrange a stored matrix."""

import os
import tempfile

import numpy as np
import tensorflow as tf
from record import emit

folder = tempfile.mkdtemp()


def vocabulary(words):
    with open(os.path.join(folder, words), "w") as file:
        file.write("\n".join(words))
    return file.name


old, new = vocabulary("abc"), vocabulary("cxa")
with tf.Graph().as_default(), tf.Session() as session:
    table = tf.get_variable("table", initializer=np.arange(9, dtype="float32").reshape(3, 3))
    session.run(table.initializer)
    by_names = tf.train.Saver().save(session, os.path.join(folder, "names"))
    by_objects = tf.train.Checkpoint(weights=table).save(os.path.join(folder, "objects"))

for label, vocabularies in ("same", None), ("moved", {"table": tf.train.VocabInfo(new, 3, 0, old)}):
    with tf.Graph().as_default(), tf.Session() as session:
        table = tf.get_variable("table", [3, 3])
        tf.train.warm_start(by_objects, var_name_to_vocab_info=vocabularies)
        session.run(tf.global_variables_initializer())
        emit(label, session.run(table))

framework, fresh = tf.contrib.framework, tf.ones_initializer()
rows = framework.load_embedding_initializer(by_names, "table", 3, 3, old, new, 2, 3, fresh)
both = framework.load_and_remap_matrix_initializer(by_names, "table", 3, 3, -1, old, new, old, new, 1, 1, fresh)
embeddings = tf.get_variable("embeddings", [6, 3], initializer=rows, partitioner=tf.fixed_size_partitioner(3))
matrix = tf.get_variable("matrix", [4, 4], initializer=both)
with tf.Session() as session:
    session.run(tf.global_variables_initializer())
    emit("embeddings", session.run(tf.convert_to_tensor(embeddings)))
    emit("matrix", session.run(matrix))
