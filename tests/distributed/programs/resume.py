import os
import signal
import sys

import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
w, step = tf.Variable(0.0), tf.train.get_or_create_global_step()
train = hvd.DistributedOptimizer(tf.train.GradientDescentOptimizer(1.0)).minimize(w * (hvd.rank() + 1), step)
with tf.train.MonitoredTrainingSession(
    checkpoint_dir=sys.argv[1] if hvd.rank() == 0 else None,
    save_checkpoint_steps=1,
    hooks=[hvd.BroadcastGlobalVariablesHook(0)],
) as session:
    first = session.run(step)
    for number in range(first, 6):
        if number == 3 and sys.argv[2] == "kill":
            hvd.allgather_object(None)  # Rank 0 has now saved step 3.
            if hvd.rank() == 1:
                os.kill(os.getpid(), signal.SIGKILL)
        session.run(train)
    print(f"started at {first}, finished at {session.run(step)} with {session.run(w)}")
