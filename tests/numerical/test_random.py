import numpy as np
import pytest
from scipy import stats

import eddyflow.v1 as tf
from eddyflow.ops.sampling import philox

DRAWS = {
    "uniform": lambda: tf.random_uniform([3], seed=1),
    "uniform_half": lambda: tf.random_uniform([3], dtype=tf.float16, seed=1),
    "uniform_int64": lambda: tf.random_uniform([3], -5, 2**40, tf.int64, seed=2),
    "normal": lambda: tf.random_normal([3], seed=3),
    "normal_double": lambda: tf.random_normal([3], dtype=tf.float64, seed=3),
    "truncated": lambda: tf.truncated_normal([1000], seed=4)[::400],
    "shuffle": lambda: tf.random_shuffle(tf.range(6), seed=5),
    "multinomial": lambda: tf.multinomial([[0.0, 1, -np.inf, 0.5], [1, 0, 0, 0]], 3, seed=6),
    "gamma": lambda: tf.random_gamma([], [0.3, 1.0, 5.0], seed=7),
    "poisson": lambda: tf.random_poisson([3.0, 12.0, 300.0], [2], seed=8),
    "crop": lambda: tf.random_crop(tf.range(100), [2], seed=9),
    "stateless": lambda: tf.random.stateless_normal([3], [-1, 2]),
    "log_uniform_classes": lambda: tf.nn.log_uniform_candidate_sampler([[1]], 1, 4, True, 9, seed=1)[0],
    "expected_counts": lambda: tf.nn.uniform_candidate_sampler([[1]], 1, 4, True, 5, seed=1)[1],
    "fixed": lambda: tf.nn.fixed_unigram_candidate_sampler([[1]], 1, 5, False, 3, unigrams=[5, 1, 3], seed=1)[0],
    "learned_classes": lambda: tf.nn.learned_unigram_candidate_sampler([[1, 1]], 2, 4, False, 4, seed=1)[0],
}
# Two runs of each, from TensorFlow 1.15.5 with the graph seed 11.
RECORDED = {
    "uniform": [0.622838, 0.221438, 0.615291, 0.391093, 0.319197, 0.592564],
    "uniform_half": [0.289062, 0.0195312, 0.461914, 0.831055, 0.858398, 0.286133],
    "uniform_int64": [424048283731, 872298331108, 732135111202, 323021579784, 962215310899, 697975468706],
    "normal": [2.97611, -0.310972, 0.487097, 0.1143, 0.132145, 0.8845],
    "normal_double": [-2.1867, 0.115728, 0.35426, -0.307236, -0.404916, 1.46865],
    "truncated": [0.854394, 1.0401, 1.72091, 0.347568, -0.668236, 0.659168],
    "shuffle": [5, 4, 2, 3, 0, 1, 2, 4, 3, 0, 5, 1],
    "multinomial": [1, 3, 1, 0, 0, 1, 3, 1, 1, 1, 0, 0],
    "gamma": [0.0265844, 1.52476, 3.32047, 0.000751229, 0.0588294, 4.01736],
    "poisson": [3, 12, 278, 3, 14, 326, 1, 13, 313, 2, 13, 310],
    "crop": [67, 68, 79, 80],
    "stateless": [-0.910223, -0.968095, 1.81088, -0.910223, -0.968095, 1.81088],
    "log_uniform_classes": [8, 7, 0, 1, 0, 2, 3, 7],
    "expected_counts": [0.8, 0.737856],
    "fixed": [2, 0, 2, 2, 2, 2, 1, 0, 1, 1],
    "learned_classes": [0, 0, 1, 3, 1, 3, 1, 0],
}


@pytest.mark.parametrize("name", DRAWS)
def test_seeded_ops_give_tensorflows_streams(name, tier):
    tf.set_random_seed(11)
    draw, session = DRAWS[name](), tf.Session()
    np.testing.assert_allclose(np.ravel([session.run(draw), session.run(draw)]).astype(float), RECORDED[name], 2e-5)


def test_philox_gives_the_published_block_for_zero_key_and_counter():
    assert philox.words(np.zeros(3, np.uint64), 4).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]


def test_a_graph_seed_alone_repeats_and_keeps_ops_apart(tier):
    tf.set_random_seed(3)
    pair = [tf.random_normal([4]), tf.random_normal([4])]
    first, second = tf.Session().run(pair), tf.Session().run(pair)
    assert np.array_equal(first, second) and not np.array_equal(*first)


def test_sessions_differ_without_seeds(tier):
    draw = tf.random_uniform([8])
    assert not np.array_equal(tf.Session().run(draw), tf.Session().run(draw))


@pytest.mark.parametrize(
    "draw, law",
    [
        (lambda: tf.truncated_normal([40000], seed=1), stats.truncnorm(-2, 2)),
        (lambda: tf.random_gamma([4000], 0.4, 2.0, seed=1), stats.gamma(0.4, scale=0.5)),
    ],
)
def test_samples_follow_their_law(draw, law):
    assert stats.kstest(tf.Session().run(draw()), law.cdf).pvalue > 0.01


def test_gamma_samples_move_with_their_shape_as_the_mean_does():
    alpha = tf.constant([0.5, 4.0])
    [grad] = tf.gradients(tf.reduce_mean(tf.random_gamma([5000], alpha, seed=1), 0), alpha)
    np.testing.assert_allclose(tf.Session().run(grad), 1, atol=0.05)


def test_accidental_hits_name_the_row_and_the_candidate():
    rows, places, weights = tf.Session().run(tf.nn.compute_accidental_hits([[1, 2], [0, 4]], [4, 1, 3], 2))
    assert (rows.tolist(), places.tolist()) == ([0, 1], [1, 0]) and (weights < -1e38).all()


def test_unigram_counts_can_come_from_a_file(tmp_path):
    (tmp_path / "words").write_text("a,0\nb,3\nc,1\n")
    sampler = tf.nn.fixed_unigram_candidate_sampler([[1]], 1, 8, False, 3, str(tmp_path / "words"))
    classes, expected, _ = tf.Session().run(sampler)
    assert set(classes) <= {1, 2} and expected == 6


@pytest.mark.parametrize(
    "build",
    [
        lambda n: tf.random_uniform([2], n, n, tf.int32),
        lambda n: tf.random_normal([-n]),
        lambda n: tf.random_crop([1, 2], [n]),
        lambda n: tf.nn.uniform_candidate_sampler([[1]], 1, 5, True, 4),
    ],
)
def test_impossible_draws_are_an_error(build, tier):
    n = tf.placeholder(tf.int32, [])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(build(n), {n: 3})
