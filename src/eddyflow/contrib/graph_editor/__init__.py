"""`tf.contrib.graph_editor`. A loop or branch counts as one op, which uses all that its blocks use."""
