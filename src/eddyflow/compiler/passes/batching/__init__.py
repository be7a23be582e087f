"""Batching a counted loop's small matrix products over its iterations (loop fission, then vectorisation).

A product of a few rows reads all of its matrix for little work. If those rows do not depend on earlier iterations,
then they, and all that leads to them, are computed for many iterations at once, ahead of the loop:

    y = for i < 256 (y) {                     h = tanh(matmul(x: f32[256, 64], w))
      h = tanh(matmul(x[i]: f32[1, 64], w))   p = matmul(h, v)
      p = matmul(h, v)                   =>   y = for i < 256 (y) {
      check i < limit                           check i < limit
      next y[i] = f(p)                          next y[i] = f(p[i])
    }                                         }

That serves `map_fn`, `pfor` and Jacobians, through inner loops and branches, and the input layer of a recurrence.
A long loop is first cut into chunks (strip mining), which bounds the memory and keeps a batch in cache.

The batch is speculative: it has no checks, and clamps the indices that checks would guard. The loop keeps all of its
checks and effects, so a run fails with the same error after the same effects. Requires MatMul nodes.
"""

from eddyflow.compiler.passes.batching.rewrite import batch_iterations

__all__ = ["batch_iterations"]
