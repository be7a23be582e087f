"""k-means clustering as a graph."""

from __future__ import annotations

from typing import Any

from eddyflow.api.array.arrays import concat, ones, reshape, zeros
from eddyflow.api.array.gathering import gather
from eddyflow.api.control_flow.branches import cond
from eddyflow.api.control_flow.checks import assert_greater_equal
from eddyflow.api.control_flow.loops import while_loop
from eddyflow.api.framework.graphs import control_dependencies, group
from eddyflow.api.linear_algebra.matmul import matmul
from eddyflow.api.numerical.clipping import l2_normalize
from eddyflow.api.numerical.random import multinomial, random_uniform
from eddyflow.api.numerical.reductions import argmin, reduce_min, reduce_sum
from eddyflow.api.state.assign import assign
from eddyflow.api.state.variables import Variable
from eddyflow.graph import Operation, Tensor, dtypes
from eddyflow.ops import cast, convert, raw, shape_of, zeros_like

SQUARED_EUCLIDEAN_DISTANCE, COSINE_DISTANCE = "squared_euclidean", "cosine"
RANDOM_INIT, KMEANS_PLUS_PLUS_INIT = "random", "kmeans_plus_plus"
CLUSTERS_VAR_NAME = "clusters"


def _squared_distances(points: Tensor, centers: Any) -> Tensor:
    lengths = reduce_sum(raw.Square(points), 1, keepdims=True)
    return lengths - 2 * matmul(points, centers, transpose_b=True) + reduce_sum(raw.Square(centers), 1)


def _spread_out(points: Tensor, count: Tensor, retries: int, seed: int) -> Tensor:
    """k-means++: draw each centre in proportion to its squared distance from those so far, and keep the best try."""
    tries = 1 + (retries if retries >= 0 else 2 + cast(raw.Log(cast(count, dtypes.float32)), dtypes.int32))

    def add(centers: Tensor, nearest: Tensor) -> Any:
        drawn = gather(points, multinomial([raw.Log(raw.Maximum(nearest, 1e-30))], tries, seed)[0])
        options = raw.Minimum(_squared_distances(drawn, points), nearest)
        best = argmin(reduce_sum(options, 1))
        return concat([centers, [drawn[best]]], 0), options[best]

    with control_dependencies([assert_greater_equal(shape_of(points)[0], count)]):
        first = gather(points, random_uniform([1], 0, shape_of(points)[0], dtypes.int32, seed))
    start = first, _squared_distances(first, points)[0]
    return while_loop(lambda centers, _: shape_of(centers)[0] < count, add, start)[0]


class KMeans:
    """Builds the ops that choose, assign and update the centres of k-means clustering."""

    def __init__(
        self,
        inputs: Any,
        num_clusters: Any,
        initial_clusters: Any = RANDOM_INIT,
        distance_metric: str = SQUARED_EUCLIDEAN_DISTANCE,
        use_mini_batch: bool = False,
        mini_batch_steps_per_iteration: int = 1,
        random_seed: int = 0,
        kmeans_plus_plus_num_retries: int = 2,
        kmc2_chain_length: int = 200,
    ) -> None:
        del kmc2_chain_length  # It belongs to "kmc2", which is refused.
        if isinstance(initial_clusters, str) and initial_clusters not in (RANDOM_INIT, KMEANS_PLUS_PLUS_INIT):
            error = NotImplementedError if initial_clusters == "kmc2" else ValueError
            raise error(f"initial_clusters={initial_clusters!r} is not supported. Use 'random' or 'kmeans_plus_plus'")
        if distance_metric not in (SQUARED_EUCLIDEAN_DISTANCE, COSINE_DISTANCE):
            raise ValueError(f"distance_metric must be 'squared_euclidean' or 'cosine', not {distance_metric!r}")
        self._shards = [convert(x, dtypes.float32) for x in (inputs if isinstance(inputs, list) else [inputs])]
        self._given = not (isinstance(initial_clusters, str) or callable(initial_clusters))
        self._start = convert(initial_clusters, dtypes.float32) if self._given else initial_clusters
        self._count = shape_of(self._start)[0] if self._given else cast(num_clusters, dtypes.int32)
        self._cosine, self._seed = distance_metric == COSINE_DISTANCE, random_seed
        self._period = int(mini_batch_steps_per_iteration) if use_mini_batch else 0
        self._retries = kmeans_plus_plus_num_retries

    def training_graph(self) -> tuple[Any, ...]:
        """For each input its distances, nearest centres and least distances; then `initialized`, `init` and `train`."""
        centers = Variable(zeros([0]), name="clusters", validate_shape=False)
        initialized = Variable(False, name="initialized")
        moving = Variable(zeros([0]), name="clusters_updated", validate_shape=False) if self._period > 1 else centers
        init = self._initializer([centers, moving] if self._period > 1 else [centers], initialized)
        shards, current = [self._scaled(x) for x in self._shards], self._scaled(centers.read_value())
        # Between vectors of length 1, the cosine distance is half of the squared one.
        distances = tuple(
            1 - matmul(x, current, transpose_b=True) if self._cosine else _squared_distances(x, current) for x in shards
        )
        nearest = tuple(argmin(each, 1) for each in distances)
        points, owners = concat(shards, 0), concat(list(nearest), 0)
        sums = raw.UnsortedSegmentSum(points, owners, self._count)
        sizes = raw.UnsortedSegmentSum(ones(shape_of(owners), dtypes.int64), owners, self._count)
        if self._period:
            train: Any = self._running_means(centers, moving, sums, sizes)
        else:
            train = assign(centers, self._scaled(sums / (_column(sizes) + 1e-6)))
        return distances, nearest, tuple(reduce_min(each, 1) for each in distances), initialized, init, train

    def _scaled(self, rows: Tensor) -> Tensor:
        return l2_normalize(rows, 1) if self._cosine else rows

    def _initializer(self, variables: list[Variable], initialized: Variable) -> Operation:
        """A batch may hold too few points, so each run adds centres until there are enough."""
        chosen = variables[0].read_value()
        missing = self._count - shape_of(chosen)[0]

        def add() -> Operation:
            new = self._scaled(self._new_centers(missing))
            joined = concat([reshape(chosen, [-1, shape_of(new)[1]]), new], 0)
            writes = [assign(variable, joined, validate_shape=False) for variable in variables]
            return group(*writes, assign(initialized, shape_of(joined)[0] >= self._count))

        return cond(missing > 0, add, group)

    def _new_centers(self, count: Tensor) -> Tensor:
        if self._given:
            return self._start
        if callable(self._start):
            return convert(self._start(self._shards, count), dtypes.float32)
        if self._start == KMEANS_PLUS_PLUS_INIT:
            return _spread_out(self._scaled(self._shards[0]), count, self._retries, self._seed)
        points = concat(self._shards, 0)
        size = shape_of(points)[0]
        return cond(
            size <= count,
            lambda: points,
            lambda: gather(points, random_uniform([count], 0, cast(size, dtypes.int64), dtypes.int64, self._seed)),
        )

    def _running_means(self, centers: Variable, moving: Variable, sums: Tensor, sizes: Tensor) -> Operation:
        """Each of `moving` is the mean of all the points that it has drawn. Once in a period it replaces `centers`."""
        seen = Variable((zeros if self._period > 1 else ones)([self._count], dtypes.int64))
        before = []
        if self._period > 1:
            wait = Variable(self._period, dtype=dtypes.int64, name="update_in_steps")

            def publish() -> Operation:
                published = assign(centers, self._scaled(moving.read_value()))
                return group(published, assign(seen, zeros_like(sizes)), assign(wait, self._period - 1))

            before = [cond(wait <= 0, publish, lambda: group(assign(wait, wait - 1)))]
        with control_dependencies(before):
            total = _column(assign(seen, seen + sizes))
            return group(assign(moving, moving + (sums - _column(sizes) * moving) / raw.Maximum(total, 1)))


def _column(counts: Tensor) -> Tensor:
    return reshape(cast(counts, dtypes.float32), [-1, 1])
