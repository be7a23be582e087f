"""Smaller parts of tf.contrib, and tf.Module: values, gradients and variable names."""
import numpy as np
import tensorflow as tf
from record import emit

contrib = tf.contrib
session = tf.InteractiveSession()
data = np.random.RandomState(0).randn(6, 4).astype("f")
x, labels = tf.constant(data), tf.constant([0, 1, 0, 2, 1, 0])


def check(name, build):
    """The result and its gradient, with the same numbers in any new variables."""
    known = set(tf.global_variables())
    y = build()
    made = [variable for variable in tf.global_variables() if variable not in known]
    for variable in made:
        variable.load(np.cos(np.arange(variable.shape.num_elements())).reshape(variable.shape) / 2 + 0.3)
    emit(name, [[variable.name for variable in made], session.run([y, tf.gradients(tf.sin(y), [x] + made)])], tol=1e-3)


with tf.variable_scope("", use_resource=True):
    check("pass_through", lambda: tf.grad_pass_through(tf.round)(x))
pairs = contrib.losses.metric_learning
check("contrastive", lambda: pairs.contrastive_loss(labels % 2, x, x[::-1], 3.0))
check("triplet", lambda: pairs.triplet_semihard_loss(labels, x, 4.0))
check("lifted", lambda: pairs.lifted_struct_loss(labels, x))
check("npairs", lambda: pairs.npairs_loss(labels, x, tf.cos(x), 0.1))
check("alpha_dropout", lambda: contrib.nn.alpha_dropout(x, 0.6, seed=1))
check("softplus", lambda: contrib.nn.scaled_softplus(x, 0.5, 1.0))
check("sparsemax", lambda: contrib.sparsemax.sparsemax(x))
check("sparsemax_loss", lambda: contrib.sparsemax.sparsemax_loss(x, contrib.sparsemax.sparsemax(x), tf.one_hot(labels, 4)))
check("gdn", lambda: contrib.layers.gdn(x[None]))
check("sequence", lambda: contrib.layers.sequence_to_images(contrib.layers.images_to_sequence(tf.reshape(x, [2, 3, 2, 2])) * 2, 2))
check("phased", lambda: tf.nn.dynamic_rnn(
    contrib.rnn.PhasedLSTMCell(2, True), (x[None, :, :1], x[None]), dtype=tf.float32)[0])
check("replace", lambda: contrib.graph_editor.graph_replace(tf.tanh(x * 2), {x: x * x}))

metrics, guesses = contrib.metrics, tf.sigmoid(x[:, 0] - 1)
streams = [
    metrics.streaming_concat(x[:2], 1, 7), metrics.count(x), metrics.f1_score(labels > 0, guesses, num_thresholds=9),
    metrics.cohen_kappa(labels, tf.minimum(labels, 1), 3), metrics.streaming_false_positive_rate(guesses > 0.4, labels > 0),
    metrics.streaming_true_positives_at_thresholds(guesses, labels > 0, [0.2, 0.6]),
    metrics.streaming_mean_cosine_distance(x, x[::-1], 1),
    metrics.streaming_sparse_precision_at_top_k(tf.nn.top_k(x, 2).indices, tf.to_int64(labels)),
]
tf.local_variables_initializer().run()
for _ in range(2):
    session.run([update for _, update in streams])
emit("metrics", session.run([value for value, _ in streams]))

dense, rows = tf.Variable(data[:2]), tf.Variable(data[2:])
loss = tf.reduce_sum(dense ** 3) + tf.reduce_sum(tf.gather(rows, [0, 2]) ** 2)
grads = tf.gradients(loss, [dense, rows])
for optimizer in [
    contrib.opt.LARSOptimizer(0.1, weight_decay=0.1, eeta=0.5), contrib.opt.AddSignOptimizer(), contrib.opt.PowerSignOptimizer(),
    contrib.opt.VariableClippingOptimizer(tf.train.GradientDescentOptimizer(0.1), {dense: [0], rows: [1]}, 0.5),
]:
    step = optimizer.apply_gradients(list(zip(grads, [dense, rows])))
    tf.global_variables_initializer().run()
    step.run(), step.run()
    emit(optimizer.get_name(), session.run([dense, rows]))

feed = tf.placeholder(tf.float32, [])
tf.saved_model.simple_save(session, "predicting", {"x": feed}, {"y": feed * dense})
emit("predictor", contrib.predictor.from_saved_model("predicting")({"x": 2}))

length = tf.train.input_producer([1, 4, 2, 5, 6], shuffle=False, num_epochs=1).dequeue()
batch = contrib.training.bucket_by_sequence_length(length, {"steps": tf.range(length), "twice": 2 * length}, 2, [3], dynamic_pad=True)
tf.local_variables_initializer().run()
coordinator = tf.train.Coordinator()
threads = tf.train.start_queue_runners(session, coordinator)
emit("buckets", sorted((session.run(batch) for _ in range(2)), key=lambda each: each[0][0]))
coordinator.request_stop()
coordinator.join(threads)

slim = contrib.slim.tfexample_decoder
table = contrib.lookup.index_table_from_tensor(["a", "b"])
features = {"id": tf.VarLenFeature(tf.int64), "text": tf.VarLenFeature(tf.string)}
decoder = slim.TFExampleDecoder(features, {"id": slim.BackupHandler(slim.Tensor("id"), slim.LookupTensor("text", table))})
example = tf.train.Example(features={"feature": {"text": tf.train.Feature(bytes_list={"value": [b"b"]})}})
tf.tables_initializer().run()
emit("backup", session.run(decoder.decode(example.SerializeToString())))


class TwoParts(tf.Module):
    @tf.Module.with_name_scope
    def grow(self, inner):
        self.parts = [tf.Variable(1.0, name="w"), inner, tf.Variable(0, False, name="count")]
        return self


module = TwoParts().grow(TwoParts("inner").grow(None))
emit("module", [[each.name for each in part] for part in (module.variables, module.trainable_variables, module.submodules)])



with tf.Graph().as_default():
    fed = tf.placeholder(tf.float32, [2, 8, 8, 3])
    net = tf.layers.conv2d(fed, 4, 3, activation=tf.nn.relu, kernel_initializer=tf.ones_initializer())
    net = tf.nn.depthwise_conv2d(tf.layers.max_pooling2d(net, 2, 2), tf.ones([2, 2, 4, 2]), [1] * 4, "SAME")
    net = tf.layers.dense(tf.reduce_mean(net * net + net, [1, 2]), 5, kernel_initializer=tf.ones_initializer())
    tf.argmax(tf.nn.softmax(net), 1), tf.nn.l2_loss(net), tf.reduce_sum(tf.rsqrt(tf.add(net, net)))
    builder = tf.profiler.ProfileOptionBuilder
    quiet = [builder(each).with_empty_output().build() for each in (builder.float_operation(), builder.trainable_variables_parameter())]
    emit("counts", [tf.profiler.profile(options=quiet[0]).total_float_ops, tf.profiler.profile(options=quiet[1]).total_parameters])
