"""The parts of tf.contrib.slim that are not layers or variables."""
