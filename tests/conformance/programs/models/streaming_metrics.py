"""tf.metrics: each one's variables, and its value before, during and after two weighted batches."""
import numpy as np
import tensorflow as tf
from record import emit

metrics, rng = tf.metrics, np.random.RandomState(0)
scores, classes, w = tf.placeholder(tf.float32, [12, 4]), tf.placeholder(tf.int64, [12]), tf.placeholder(tf.float32,
                                                                                                         [12])
p, q, truth, guess = scores[:, 0], scores[:, 1], classes > 1, tf.argmax(scores, 1)
label_sets = tf.SparseTensor([[0, 0], [0, 1], [1, 0], [2, 0], [2, 1]], classes[:5], [3, 2])
built = {
    "accuracy": metrics.accuracy(classes[:, None], guess, w), "mean_tensor": metrics.mean_tensor(p, w),
    "rmse": metrics.root_mean_squared_error(p, q, w), "absolute": metrics.mean_absolute_error(p, q),
    "relative": metrics.mean_relative_error(p, q, w), "cosine": metrics.mean_cosine_distance(scores, scores[::-1], 1),
    "below": metrics.percentage_below(p, 0.4), "iou": metrics.mean_iou(classes, guess, 5, w),
    "per_class": metrics.mean_per_class_accuracy(classes, guess, 5), "precision": metrics.precision(truth, p > 0.5, w),
    "negatives": metrics.true_negatives(truth, p > 0.5), "recalls": metrics.recall_at_thresholds(truth, p, [0.2, 0.6]),
    "false_alarms": metrics.false_positives_at_thresholds(truth, p, [0.2, 0.6]), "roc": metrics.auc(truth, p, w),
    "pr": metrics.auc(truth, p, curve="PR", summation_method="careful_interpolation"),
    "sensitivity": metrics.sensitivity_at_specificity(truth, p, 0.6),
    "specificity": metrics.specificity_at_sensitivity(truth, p, 0.6),
    "precision_at_2": metrics.precision_at_k(label_sets, scores[:3], 2),
    "recall_at_2": metrics.recall_at_k(classes, scores, 2, 1, w)}
emit("variables", [(v.name, v.shape.as_list(),
                    v.dtype.base_dtype.name) for v in tf.get_collection(tf.GraphKeys.METRIC_VARIABLES)])
built["average_precision"] = metrics.average_precision_at_k(classes, scores, 3)
values, updates = ({name: pair[k] for name, pair in built.items()} for k in range(2))
with tf.Session() as sess:
    sess.run(tf.local_variables_initializer())
    emit("before", sess.run(values))
    for batch in range(2):
        emit(f"update_{batch}",
             sess.run(updates, {scores: rng.rand(12, 4), classes: rng.randint(4, size=12), w: rng.rand(12)}))
    emit("after", sess.run(values))
