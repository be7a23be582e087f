"""tf.contrib.layers: layers as functions whose defaults `arg_scope` can change."""
