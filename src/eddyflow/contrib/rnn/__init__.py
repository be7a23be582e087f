"""`tf.contrib.rnn` and `tf.contrib.cudnn_rnn`."""
