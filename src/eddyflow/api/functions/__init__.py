"""`tf.function`, `tf.GradientTape`, Jacobians, and the bodies of `py_function`s."""
