"""Files, records, parsing, readers and queues."""
