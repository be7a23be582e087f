"""AutoGraph: Python's `if`, `for` and `while` on tensors become If and While.

diastatic-malt rewrites a function's source so that each statement calls an operator (`rewriting.py`). The operators
here run it as Python does if it is about Python values, and *stage* it, as ops, if it is about tensors.
"""
