"""The files of TensorFlow: protobuf schemas, checkpoints, records, events, and graph import and export."""
