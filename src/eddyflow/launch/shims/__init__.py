"""What old programs need from today's Python, NumPy, SciPy, protobuf and Keras."""
