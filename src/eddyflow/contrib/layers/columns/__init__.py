"""The feature columns that came before `tf.feature_column`. They follow its first protocol, so its layers read them."""
