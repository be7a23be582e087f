import horovod.tensorflow as hvd
import numpy as np
import tensorflow as tf

hvd.init()
rank, size = hvd.rank(), hvd.size()
assert (hvd.local_rank(), hvd.local_size(), hvd.cross_size()) == (rank, size, 1)
ranks = np.arange(1.0, size + 1)
x = tf.constant([rank + 1.0, 0.5])
rows = tf.fill([rank + 1], rank + 1.0)
gathered, sent = hvd.allgather(rows), hvd.broadcast(x, size - 1)
weights = tf.range(tf.cast(tf.size(gathered), tf.float32))
cases = [
    (hvd.allreduce(x), [ranks.mean(), 0.5]),
    (hvd.allreduce(x, compression=hvd.Compression.fp16), [ranks.mean(), 0.5]),
    (hvd.allreduce(rank + 1, op=hvd.Sum), ranks.sum()),
    (hvd.allreduce(tf.zeros([0, 2])), np.zeros([0, 2])),
    (gathered, np.repeat(ranks, ranks.astype(int))),
    (sent, [size, 0.5]),
    (hvd.broadcast(f"from {rank}", 0), b"from 0"),
    (tf.gradients(hvd.allreduce(x, average=False) * (rank + 1), x)[0], [ranks.sum()] * 2),
    (tf.gradients(gathered * weights, rows)[0], size * np.arange(rank, 2 * rank + 1)),
    (tf.gradients(sent, x)[0], [size * (rank == size - 1)] * 2),
]
with tf.Session() as session:
    for tensor, expected in cases:
        np.testing.assert_array_equal(session.run(tensor), expected)
    total = hvd.allreduce(x, op=hvd.Sum)
    for step in range(rank + 1):  # Each rank has one more batch than the one before.
        assert session.run(total)[0] == ranks[step:].sum()
    assert session.run(hvd.join()) == size - 1
assert hvd.mpi_threads_supported()
assert hvd.broadcast_object({"rank": rank}) == {"rank": 0}
print("checked")
