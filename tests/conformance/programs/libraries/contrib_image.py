"""tf.contrib.image's warps."""
import numpy as np
import tensorflow as tf
from record import emit

warps = tf.contrib.image
rng = np.random.RandomState(2)
images, flow = (tf.constant(rng.randn(2, 3, 4, channels), tf.float32) for channels in (1, 2))
tilt = [0.9, 0.1, 0.3, -0.2, 1.1, 0.1, 0.02, 0.01]
with tf.Session() as sess:
    for kind in ("NEAREST", "BILINEAR"):
        emit(kind, sess.run([warps.rotate(images, [0.4, -2.0], kind), warps.rotate(images[0, :, :, 0], 1.0, kind),
                             warps.translate(images[1], [1.3, -0.7], kind), warps.transform(images, tilt, kind, [2, 2])]))
    emit("composed", sess.run(warps.compose_transforms(tilt, warps.angles_to_projective_transforms(0.3, 3.0, 4.0))))
    warped = warps.dense_image_warp(images, flow)
    emit("dense", sess.run([warped, tf.gradients(warped, [images, flow])]))
