"""The canned DNN, wide-and-deep and baseline estimators, started from known weights and trained on every kind of column."""
import numpy as np
import tensorflow as tf
from record import emit

fc = tf.feature_column
FEATURES = {"size": np.float32([[.2, 1], [.4, 0], [.5, -1], [.6, 2], [.4, 1], [.1, 0]]), "id": np.int64([0, 3, 1, 2, 3, 0]),
            "town": np.array(["ash", "elm", "oak", "oak", "yew", "ash"]), "weight": np.float32([1, 2, 1, .5, 1, 1])}
town = fc.categorical_column_with_vocabulary_list("town", ["ash", "elm", "oak"], num_oov_buckets=1)
ident = fc.categorical_column_with_identity("id", 4)
dense = [fc.numeric_column("size", 2), fc.embedding_column(town, 2), fc.indicator_column(ident)]


def rows(labels, epochs=1):
    return lambda: tf.data.Dataset.from_tensor_slices((FEATURES, labels)).repeat(epochs).batch(3)


class KnownStart(tf.train.SessionRunHook):
    def after_create_session(self, session, coord):
        for variable in session.graph.get_collection("trainable_variables"):
            shape = variable.shape.as_list()
            variable.load(np.sin(np.arange(np.prod(shape)) + len(variable.op.name)).reshape(shape) / 2, session)


def show(name, model, labels):
    model.train(rows(labels, 2), hooks=[KnownStart()])
    emit(name + "_names", model.get_variable_names())
    # A slot of one of two parts is saved as a piece of a tensor that has no others, so it cannot be read whole.
    whole = [key for key in model.get_variable_names() if name != "parts" or "/part_" not in key]
    emit(name + "_variables", {key: model.get_variable_value(key) for key in whole})
    emit(name + "_evaluate", model.evaluate(rows(labels)))
    emit(name + "_predict", next(model.predict(rows(labels))))
    return model


names, numbers = np.array(["a", "c", "b", "b", "c", "a"]), np.float32([1, 2, .5, 3, 2, 1])
model = show("dnn", tf.estimator.DNNClassifier([3], dense, "dnn", 3, "weight", ["a", "b", "c"], batch_norm=True), names)
show("both", tf.estimator.DNNLinearCombinedRegressor("both", [town, ident], dnn_feature_columns=dense, dnn_hidden_units=[2]), numbers)
show("baseline", tf.estimator.BaselineClassifier("baseline"), np.int32([0, 1, 1, 1, 0, 1]))
halves = tf.fixed_size_partitioner(2)
show("parts", tf.estimator.LinearRegressor([town, ident], "parts", optimizer="Adagrad", partitioner=halves), numbers)

receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(fc.make_parse_example_spec(dense))
example = tf.train.Example()
example.features.feature["size"].float_list.value.extend([.3, 1])
example.features.feature["id"].int64_list.value.append(2)
example.features.feature["town"].bytes_list.value.append(b"elm")
served = tf.contrib.predictor.from_saved_model(model.export_saved_model("served", receiver))
emit("served", served({"inputs": [example.SerializeToString()]}))
