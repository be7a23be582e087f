import numpy as np
import pytest
from scipy import integrate, stats

import eddyflow.v1 as tf

ds = tf.contrib.distributions
bijectors, util = ds.bijectors, tf.python.ops.distributions.util
f = np.float64


def run(fetches):
    return tf.Session().run(fetches)


def hidden(value):
    return tf.placeholder_with_default(value, None)


def test_a_column_of_counts_gives_each_dirichlet_multinomial_its_own():
    weights = f([[1, 2, 3], [2, 2, 1]])
    law = ds.DirichletMultinomial(f([[4], [7]]), weights)
    expected = [stats.dirichlet_multinomial(row, n) for row, n in zip(weights, [4, 7])]
    np.testing.assert_allclose(run(law.mean()), [each.mean() for each in expected])
    np.testing.assert_allclose(run(law.covariance()), [each.cov() for each in expected])
    assert run(law.sample()).sum(-1).tolist() == [4, 7]


def test_a_mixture_has_a_survival_function():
    law = ds.MixtureSameFamily(ds.Categorical(probs=f([0.25, 0.75])), ds.Normal(f([0, 1]), f(1)))
    assert run(law.survival_function(0.5)) == pytest.approx(stats.norm([0, 1]).sf(0.5) @ [0.25, 0.75])


def test_kumaraswamy_statistics_are_the_integrals_of_its_density():
    law, x = ds.Kumaraswamy(f(2), f(3)), np.linspace(1e-9, 1 - 1e-9, 20001)
    p = run(law.prob(x))
    total, mean, square, entropy = (integrate.simpson(p * each, x=x) for each in (1, x, x * x, -np.log(p)))
    found = run([law.mean(), law.variance(), law.entropy()])
    np.testing.assert_allclose([1, *found], [total, mean, square - mean**2, entropy], 1e-5)


def test_a_quantized_distribution_gives_its_tails_to_the_ends():
    loc = tf.constant(f(0.3))
    law = ds.QuantizedDistribution(ds.Logistic(loc, f(1)), low=0, high=2)
    edges = stats.logistic(0.3).cdf([0, 1])
    np.testing.assert_allclose(run(law.prob(f([-1, 0, 1, 2, 3]))), np.diff([0, 0, *edges, 1, 1]))
    assert np.isfinite(run(tf.gradients(law.log_prob(f([0, 1, 2])), loc))).all()
    assert set(run(law.sample(200, seed=1))) == {0, 1, 2}


def test_unconstrained_parameters_are_mapped_into_range():
    law = ds.StudentTWithAbsDfSoftplusScale(-3.5, 1.0, 0.0)
    assert run([law.df, law.scale]) == pytest.approx([3, np.log(2)])
    assert run(ds.GammaWithSoftplusConcentrationRate(-1.0, -1.0).mean()) == 1


def test_the_posterior_of_a_normal_mean():
    law = ds.normal_conjugates_known_scale_posterior(ds.Normal(0.0, 1.0), 1.0, 6.0, 3)
    assert run([law.loc, law.scale]) == [1.5, 0.5]


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("count", [1, 6, 10])
def test_triangles_of_unknown_size_are_filled_and_emptied(upper, count):
    x = np.arange(1.0, 1 + 2 * count).reshape(2, count)
    filled = ds.fill_triangular(hidden(x), upper)
    np.testing.assert_array_equal(run(filled), run(ds.fill_triangular(x, upper)))
    np.testing.assert_array_equal(run(ds.fill_triangular_inverse(filled, upper)), x)


def test_tridiag_and_weighted_sums():
    assert run(ds.tridiag([1, 2], [3, 4, 5], [6, 7])).tolist() == [[3, 6, 0], [1, 4, 7], [0, 2, 5]]
    found = run(ds.reduce_weighted_logsumexp(f([1000, 1000]), [1, -3], return_sign=True))
    assert found == pytest.approx((1000 + np.log(2), -1))


def test_shape_helpers_on_values_that_come_at_run_time():
    x = hidden(np.zeros([2, 3, 4]))
    assert run(util.rotate_transpose(x, hidden(1))).shape == (4, 2, 3)
    assert run(util.pad(x, -2, back=True, count=2)).shape == (2, 5, 4)
    assert run(util.pick_vector(hidden(False), [1], [2, 3])).tolist() == [2, 3]
    assert run([util.same_dynamic_shape(x, x), util.same_dynamic_shape(hidden([1]), hidden([[1]]))]) == [True, False]
    assert util.prefer_static_broadcast_shape([2, 1], [3]) == [2, 3]
    assert run(util.assert_symmetric(hidden([[1, 2], [2, 1]]))).shape == (2, 2)


def test_the_rank_of_events_may_come_at_run_time():
    x = f([[1, 2], [3, 4]])
    assert run(bijectors.Exp().forward_log_det_jacobian(hidden(x), hidden(1))).tolist() == [3, 7]
    assert run(bijectors.Exp().forward_log_det_jacobian(x, tf.constant(2))) == 10


@pytest.mark.parametrize(
    "build",
    [
        lambda: bijectors.Exp(validate_args=True).inverse(-1.0),
        lambda: bijectors.Square(validate_args=True).forward(-1.0),
        lambda: bijectors.Softsign(validate_args=True).inverse(2.0),
        lambda: bijectors.Softplus(0.0, validate_args=True).forward(1.0),
        lambda: bijectors.AffineScalar(scale=0.0, validate_args=True).forward(1.0),
        lambda: bijectors.Affine(scale_diag=[1.0, 0.0], validate_args=True).forward([1.0, 2.0]),
        lambda: bijectors.Permute([0, 0], validate_args=True).forward([1.0, 2.0]),
        lambda: bijectors.SoftmaxCentered(validate_args=True).inverse([0.5, 0.7]),
        lambda: ds.Binomial(2.5, probs=0.5, validate_args=True).mean(),
        lambda: ds.Multinomial(-1.0, probs=[0.5, 0.5], validate_args=True).mean(),
        lambda: ds.Deterministic(1.0, atol=-1.0, validate_args=True).prob(1.0),
    ],
)
def test_validate_args_finds_values_out_of_range(build):
    with pytest.raises(tf.errors.InvalidArgumentError):
        run(build())
