"""Layout assignment: choosing the order of the axes of a loop's tensors."""
