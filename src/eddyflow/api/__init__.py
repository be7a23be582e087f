"""The code behind the TensorFlow 1 API: thin functions that build ops. `eddyflow.v1` gives them their names."""
