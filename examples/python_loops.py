"""Nested Python loops on tensors. tf.function turns them into two While ops, which run as native code."""

import tensorflow as tf


@tf.function
def record_holders(limit):
    """Each number below `limit` that takes more Collatz steps to reach 1 than any before it."""
    records, most = [], 0
    for start in range(1, limit):
        n, steps = tf.cast(start, tf.int64), 0
        while n != 1:
            n = n // 2 if n % 2 == 0 else 3 * n + 1
            steps += 1
        if steps > most:
            most = steps
            records.append(start)
    return tf.stack(records), most


limit = tf.placeholder(tf.int32, [])
search = record_holders(limit)

with tf.Session() as session:
    records, most = session.run(search, {limit: 100_000})
    print(f"{len(records)} records; {records[-1]} takes {most} steps")
