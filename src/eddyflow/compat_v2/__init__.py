"""`tf.compat.v2`: the functions whose arguments or behaviour TensorFlow 2 changed. They build graphs too."""
