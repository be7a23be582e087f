import sys

import horovod.tensorflow as hvd
import tensorflow as tf

hvd.init()
fault = sys.argv[1] if hvd.rank() == 1 else None
if fault == "exception":
    raise ZeroDivisionError
if fault == "exit":
    sys.exit(0)
tf.Session().run(hvd.allreduce(tf.zeros([3 if fault == "shape" else 2])))
