"""Op types and attributes from TensorFlow 2, and quantization. Recorded from TensorFlow 2.22."""

import numpy as np
import tensorflow.compat.v1 as tf
from record import emit

tf.disable_eager_execution()
ops, sess, rng = tf.raw_ops, tf.Session(), np.random.RandomState(0)


def floats(*shape):
    return tf.constant(rng.uniform(-1, 1, shape).astype(np.float32))


def show(name, result, *sources):
    results = list(result) if isinstance(result, (list, tuple)) else [result]
    if sources:
        results += [tf.convert_to_tensor(each) for each in tf.gradients(tf.reduce_sum(tf.sin(results[0])), sources)]
    emit(name, sess.run(results))


a, b, images = floats(2, 3, 4), floats(2, 4, 2), floats(1, 3, 4, 4)
show("einsum", ops.Einsum(inputs=[a, b], equation="...ij,...jk->...ki"), a, b)
show("matmul", ops.BatchMatMulV3(x=a, y=a, Tout=tf.float32, adj_y=True), a)
for align in ("RIGHT_LEFT", "LEFT_RIGHT", "RIGHT_RIGHT", "LEFT_LEFT"):
    band = ops.MatrixDiagPartV3(input=a[0], k=[-1, 2], padding_value=9.0, align=align)
    show("band " + align, band, a)
    show("diag " + align, ops.MatrixDiagV3(diagonal=band, k=[-1, 2], num_rows=3, num_cols=4, padding_value=7.0, align=align))
    show("set " + align, ops.MatrixSetDiagV3(input=a[1], diagonal=band, k=[-1, 2], align=align))
show("main diagonal", ops.MatrixDiagV3(diagonal=[1, 2], k=0, num_rows=-1, num_cols=-1, padding_value=0))
row = floats(6)
show("special", [ops.Erfinv(x=row), ops.BesselI0(x=row), ops.BesselI1(x=row), ops.Xlog1py(x=[0.0, 2.0], y=[-1.0, 1.0])], row)
show("slice update", ops.TensorStridedSliceUpdate(input=row, begin=[4], end=[0], strides=[-2], value=[5.0, 6.0]), row)
show("scatter max", ops.TensorScatterMax(tensor=row, indices=[[1], [1], [3]], updates=[2.0, 3.0, -5.0]), row)
show("in place", ops.InplaceAdd(x=a[0], i=[2], v=a[1, :1]))
show("to bool", [ops.ToBool(input=each) for each in (0, 2.5, "", [0], np.zeros(0))])
show("formats", [ops.DataFormatDimMap(x=[1, -1]), ops.DataFormatVecPermute(x=[5, 6, 7, 8])])
show("top k", ops.TopKV2(input=row, k=tf.constant(2, tf.int64), index_type=tf.int64))
show("segments", ops.SparseSegmentMean(data=row, indices=[0, 5, 2], segment_ids=tf.constant([0, 0, 2], tf.int64), sparse_gradient=False))

weights, kernel, scale = floats(2, 2, 2, 6), floats(2, 2, 4, 1), floats(4)
show("groups", ops.Conv2D(input=images, filter=weights, strides=[1, 1, 2, 1], padding="SAME"))
show("conv", ops.Conv(input=tf.stack([images, -images]), filter=floats(2, 2, 4, 1), strides=[1] * 4, padding="VALID", batch_dims=2))
margins = dict(strides=[1, 2, 2, 1], padding="EXPLICIT", explicit_paddings=[0, 0, 1, 0, 1, 1, 0, 0])
show("depthwise", ops.DepthwiseConv2dNative(input=images, filter=kernel, **margins), images, kernel)
show("max pool", ops.MaxPool(input=images, ksize=[1, 2, 2, 1], **margins), images)
show("batch norm", ops.FusedBatchNormV3(x=images, scale=scale, offset=scale, mean=scale, variance=scale * scale, exponential_avg_factor=0.1)[:3])
logits = floats(5, 2, 3)
show("greedy", ops.CTCGreedyDecoder(inputs=logits, sequence_length=[5, 4], blank_index=0))
for mode in ("CONSTANT", "NEAREST", "REFLECT", "WRAP"):
    show("warp " + mode, ops.ImageProjectiveTransformV3(images=images[..., :1], transforms=[[2.3, 0.4, -6.2, -0.7, 2.1, -1.3, 0, 0]],
                                                        output_shape=[4, 7], fill_value=3.0, interpolation="BILINEAR", fill_mode=mode))
for centered in (False, True):
    show("glimpse %s" % centered, ops.ExtractGlimpseV2(input=images[..., :1], size=[2, 2], offsets=[[1.0, 1.0]], centered=centered,
                                                      normalized=False, uniform_noise=False, noise="zero"))
for kind in ("lanczos3", "gaussian", "box", "triangle", "keyscubic", "mitchellcubic"):
    show("resize " + kind, ops.ScaleAndTranslate(images=images[..., :1], size=[5, 3], scale=[1.4, 0.6], translation=[0.3, 0.0], kernel_type=kind))
spectrum = ops.RFFT2D(input=tf.cast(a[0], tf.float64), fft_length=[2, 4], Tcomplex=tf.complex128)
show("fft", [spectrum, ops.IRFFT2D(input=spectrum, fft_length=[2, 4], Treal=tf.float64)])

none = np.zeros(0, np.float32)
show("counts", [ops.DenseBincount(input=[[1, 1, 5], [0, 2, 2]], size=3, weights=none),
                ops.DenseBincount(input=[1, 1, 2], size=4, weights=[0.5, 1.0, 2.0]),
                ops.RaggedBincount(splits=[0, 2, 2, 3], values=[1, 1, 0], size=2, weights=none, binary_output=True),
                ops.SparseBincount(indices=[[0, 1], [2, 0]], values=[1, 0], dense_shape=[3, 2], size=2, weights=none)])
key, counter = ops.StatelessRandomGetKeyCounter(seed=[3, 4])
stream = dict(shape=[5], key=key, counter=counter, alg=3)
show("random", [key, counter, ops.StatelessRandomUniformV2(**stream), ops.StatelessRandomNormalV2(**stream),
                ops.StatelessTruncatedNormalV2(**stream), ops.StatelessRandomUniformIntV2(minval=2, maxval=50, **stream),
                ops.StatelessRandomUniformFullIntV2(dtype=tf.uint32, **stream)])
long = lambda values: tf.constant(values, tf.int64)
show("padded", [
    ops.RaggedTensorToTensor(shape=long(-1), values=row, default_value=9.0, row_partition_tensors=[long([0, 1, 1, 6])], row_partition_types=["ROW_SPLITS"]),
    ops.RaggedTensorToTensor(shape=long([5, 2]), values=list("abcd"), default_value="", row_partition_tensors=[long(3), long([0, 2, 2, 2])],
                             row_partition_types=["FIRST_DIM_SIZE", "VALUE_ROWIDS"])])
for pad in (0, 1, -1):
    show("ngrams %d" % pad, ops.StringNGrams(data=list("abcde"), data_splits=long([0, 4, 4, 5]), separator="|", ngram_widths=[3, 5],
                                             left_pad="<", right_pad=">", pad_width=pad, preserve_short_sequences=pad >= 0))
show("text", [ops.UnsortedSegmentJoin(inputs=[["a", "b"], ["c", "d"], ["e", "f"]], segment_ids=[2, 0, 2], num_segments=3, separator="-"),
              ops.Fingerprint(data=[[1, 2], [3, 4]], method="farmhash64"), ops.Fingerprint(data=["a", "bc"], method="farmhash64"),
              ops.Fingerprint(data=[["a", "bc"]], method="farmhash64"),
              *ops.UnicodeDecodeWithOffsets(input=[b"a\xc3\xa9\xffz", b""], input_encoding="UTF-8"),
              *ops.SparseCrossV2(indices=[], values=[], shapes=[], dense_inputs=[[["a", "b"]], [["c"]]], sep="+")])

x = floats(2, 5) * 3
for mode in ("MIN_COMBINED", "MIN_FIRST", "SCALED"):
    for dtype, plain in ((tf.quint8, tf.uint8), (tf.qint8, tf.int8), (tf.qint16, tf.int16)):
        codes, low, high = ops.QuantizeV2(input=x, min_range=-1.3, max_range=2.1, T=dtype, mode=mode)
        show("%s %s" % (mode, dtype.name), [tf.bitcast(codes, plain), low, high, ops.Dequantize(input=codes, min_range=low, max_range=high, mode=mode)])
per_row = dict(mode="SCALED", narrow_range=True, axis=0)
codes, low, high = ops.QuantizeV2(input=x, min_range=[-1.0, -3.0], max_range=[2.0, 1.0], T=tf.qint8, **per_row)
show("per row", [low, high, ops.Dequantize(input=codes, min_range=low, max_range=high, **per_row)])
for given in (False, True):
    for signed in (False, True):
        show("round trip %s %s" % (given, signed), ops.QuantizeAndDequantizeV2(input=x, input_min=-1.0, input_max=2.0, num_bits=4, range_given=given, signed_input=signed), x)
show("clipped gradient", ops.QuantizeAndDequantizeV4(input=x, input_min=-1.0, input_max=2.0, num_bits=3, range_given=True), x)
