"""`tf.nn`, apart from the recurrent part."""
