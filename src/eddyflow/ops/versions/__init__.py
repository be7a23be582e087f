"""Op types and attributes that other writers use for work that our ops do, chiefly those of TensorFlow 2."""
