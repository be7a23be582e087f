"""The functions whose arguments TensorFlow 2 reordered, each called by position with values that tell them apart."""
import numpy as np
import tensorflow.compat.v1 as tf1
import tensorflow.compat.v2 as tf
from record import emit


def wave(*shape):
    return tf.constant(np.sin(np.arange(np.prod(shape), dtype=np.float32) * 1.7).reshape(shape))


x, image, kernel, ids = wave(2, 3), wave(1, 4, 4, 2), wave(2, 2, 2, 1), tf.constant([4, 1])
sparse = tf.SparseTensor([[0, 1], [1, 0], [1, 2]], [1.0, -2.0, 3.0], [2, 3])
sparse_ids, halves, ones = tf.SparseTensor([[0, 0], [0, 1]], tf.cast(ids, tf.int64), [2, 2]), [wave(3, 2), 2 * wave(2, 2)], [1] * 4
sampled = (tf.constant([0, 3], tf.int64), tf.fill([2, 1], 0.2), tf.fill([2], 0.3))
classes, nn, dense = tf.cast(ids[:, None], tf.int64), tf.nn, tf.sparse.to_dense
example = tf1.train.Example(features=tf1.train.Features(feature={"n": tf1.train.Feature(int64_list={"value": [3]})})).SerializeToString()
spec = {"n": tf.io.FixedLenFeature([], tf.int64)}
variable = tf.Variable([1.0, 2.0], False, name="v")
initializers = tf.initializers
results = {
    "reductions": [f(x, 1, True) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.reduce_prod, tf.reduce_logsumexp)],
    "logic": [tf.reduce_all(x > 0, 0, True), tf.reduce_any(x > 0, 0, True), tf.argmax(x, 1, tf.int32), tf.argmin(x, 1, tf.int32)],
    "counts": [tf.math.bincount(ids, [2, 3], 6), tf.math.confusion_matrix([0, 1], [1, 1], 2, [2, 5]), tf.math.count_nonzero(x, 0, True)],
    "norms": [tf.norm(x, 1, 1, True), tf.math.l2_normalize(x, 0), tf.random.poisson([2], [0.0, 0.0, 0.0])],
    "arrays": [tf.boolean_mask(x, [True, False, True], 1), tf.gather(x, [1, 0], None, 1, 0), tf.gather_nd(x, [[2], [0]], 1),
               tf.pad(x, [[0, 0], [1, 0]], "CONSTANT", 9.0), tf.reverse_sequence(x, [2, 3], 1, 0), tf.size(x, tf.int64),
               tf.squeeze(tf.expand_dims(image, 0), [1]), tf.transpose(x, [1, 0], True), tf.ones_like(x, tf.int32), tf.zeros_like(ids)],
    "blocks": [tf.batch_to_space(tf.space_to_batch(image, [2, 2], [[0, 0], [0, 0]]), [2, 2], [[0, 1], [0, 0]]),
               nn.depth_to_space(nn.space_to_depth(image, 2, "NHWC") * np.arange(8), 2, "NHWC")],
    "control": [tf.cond(x[0, 1] > 0, lambda: [x], lambda: [-x]), tf.while_loop(lambda i: i < 9, lambda i: [i + 1], [0], None, 1, True, False, 4),
                tf.tuple([x], [ids]), tf.gradients(x * x, [x, image], 2 * x, "g", False, None, None, "zero")[0], tf.hessians(tf.reduce_sum(x ** 3), x)],
    "convolutions": [nn.conv1d(image[0], kernel[0], 1, "SAME", "NWC", 2), nn.conv2d(image, kernel, 1, "VALID", "NHWC", 2),
                     nn.conv3d(image[None], kernel[None], [1, 1, 2, 2, 1], "VALID"), nn.convolution(image, kernel, 2, "SAME"),
                     nn.conv2d_transpose(image[..., :1], kernel, [1, 8, 8, 2], 2), nn.depthwise_conv2d(image, kernel, ones, "VALID", "NHWC", [2, 2]),
                     nn.conv3d_transpose(image[None, ..., :1], kernel[None], [1, 1, 4, 4, 2], 1),
                     nn.separable_conv2d(image, kernel, wave(1, 1, 2, 1), ones, "VALID", "NHWC", [2, 2])],
    "windows": [nn.dilation2d(image, kernel[..., 0], ones, "VALID", "NHWC", [1, 2, 2, 1]), nn.avg_pool2d(image, 2, 2, "VALID"),
                nn.erosion2d(image, kernel[..., 0], ones, "VALID", "NHWC", [1, 2, 2, 1]), nn.pool(image, [2, 2], "MAX", [2, 2], "SAME"),
                list(nn.max_pool_with_argmax(image, 2, 2, "VALID", "NHWC", tf.int64, True))],
    "activations": [nn.crelu(x, 0), nn.dropout(x, 0.25, [1, 3], 5), nn.softmax(x, 0), nn.log_softmax(x, 0), nn.in_top_k([0, 1], x, 2)],
    "moments": [list(nn.moments(x, [1], None, True)), list(nn.weighted_moments(x, [1], x * x, True)), list(nn.sufficient_statistics(x, [0], None, True)[:3]),
                nn.batch_norm_with_global_normalization(image, [0.1, 0.2], tf.constant([1.0, 2.0]), [3.0, 4.0], [5.0, 6.0], 0.1, True)],
    "embeddings": [nn.embedding_lookup(halves, ids, 0.5), nn.embedding_lookup_sparse(halves, sparse_ids, None, "sum", 0.5),
                   nn.safe_embedding_lookup_sparse(halves, sparse_ids, None, "sum", 3, 0.5)],
    "losses": [nn.sigmoid_cross_entropy_with_logits(x * x, x), nn.softmax_cross_entropy_with_logits(x * x, x, 0),
               nn.sparse_softmax_cross_entropy_with_logits([2, 0], x), nn.weighted_cross_entropy_with_logits(x * x, x, 2.0),
               nn.nce_loss(halves, wave(5), classes, wave(2, 2), 2, 5, 1, sampled), nn.sampled_softmax_loss(halves, wave(5), classes, wave(2, 2), 2, 5, 1, sampled)],
    "sparse": [dense(tf.sparse.add(sparse, sparse, 3.0)), dense(tf.sparse.concat(0, [sparse, sparse], True)), dense(tf.sparse.split(sparse, 3, 1)[2]),
               tf.sparse.reduce_sum(sparse, 0, True), dense(tf.sparse.reduce_max(sparse, 1, False, True)),
               [f(x, [0, 1], [0, 0], 2) for f in (tf.sparse.segment_sum, tf.sparse.segment_mean, tf.sparse.segment_sqrt_n)]],
    "text": [tf.strings.length("é", "UTF8_CHAR"), tf.strings.substr("éab", 1, 1, "UTF8_CHAR"), tf.strings.reduce_join([["a", "b"]], 1, True, "-"),
             tf.strings.to_number("12", tf.int32), tf.io.decode_csv(["1;x;3"], [[0], [7]], ";", True, "x", [0, 1]),
             tf.io.decode_raw(["a", "abc"], tf.uint8, True, 2), tf.io.parse_example([example], spec), tf.io.parse_single_example(example, spec)],
    "resizing": [[tf.image.resize(image, [3, 6], method) for method in ("bilinear", "nearest", "bicubic", "area")],
                 tf.image.resize(image[0], [2, 9], "bilinear", True), tf.image.resize_with_pad(image, 2, 4),
                 tf.image.crop_and_resize(image, [[0, 0, 2.0, 1]], [0], [2, 2], "nearest", 5)],
    "smoothing": [tf.image.resize(image, [2, 3], method, False, True) for method in ("bilinear", "bicubic", "lanczos3", "gaussian")],
    "pieces": tf.strings.split(["a b", "c"]).to_tensor(),
    "initializers": [each([2, 3]) for each in (
        initializers.RandomUniform(seed=1), initializers.RandomNormal(seed=2), initializers.TruncatedNormal(seed=3), initializers.GlorotUniform(4),
        initializers.he_normal(5), initializers.Orthogonal(2.0, 6), initializers.Identity(2.0), tf.constant_initializer(3), tf.ones_initializer())],
    "variable": variable * 1,
}
with tf1.Session() as session:
    session.run(variable.initializer)
    for name in sorted(results):
        emit(name, session.run(results[name]))
    fed = tf1.placeholder(tf.float32, [None])
    debugging = tf.debugging
    checks = [f(fed, 1.0, "why") for f in (tf.assert_equal, tf.assert_less, tf.assert_greater, debugging.assert_less_equal, debugging.assert_greater_equal)]
    checks += [f(fed, "why") for f in (debugging.assert_negative, debugging.assert_positive, debugging.assert_non_negative, debugging.assert_non_positive)]
    checks += [debugging.assert_none_equal(fed, 1.0, 3, "why"), debugging.assert_near(fed, 1.0, 0.0, 0.5, "why")]

    def outcome(check, value):
        try:
            session.run(check, {fed: [value]})
        except tf.errors.InvalidArgumentError as error:
            return "why" in error.message
        return "passes"

    emit("checks", [[outcome(check, value) for value in (-1, 1, 2)] for check in checks])
emit("kinds", [isinstance(tf1.Variable(0), tf.Variable), variable.trainable, variable.dtype.name, variable in tf1.global_variables()])
