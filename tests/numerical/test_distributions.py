import numpy as np
import pytest
from op_table import floats
from scipy import stats

import eddyflow.v1 as tf

ds = tf.contrib.distributions
bijectors = ds.bijectors
f = np.float64
PROBS, MEAN, TRIL = f([0.2, 0.5, 0.3]), f([1, -1]), f([[1, 0], [0.5, 2]])

# Our distribution, SciPy's, and a value in their support.
LAWS = {
    "normal": (lambda: ds.Normal(f(1), 2), stats.norm(1, 2), 0.3),
    "laplace": (lambda: ds.Laplace(f(1), 2), stats.laplace(1, 2), 0.3),
    "logistic": (lambda: ds.Logistic(f(1), 2), stats.logistic(1, 2), 0.3),
    "student": (lambda: ds.StudentT(f(9), 1, 2), stats.t(9, 1, 2), 0.3),
    "half_normal": (lambda: ds.HalfNormal(f(2)), stats.halfnorm(0, 2), 0.3),
    "uniform": (lambda: ds.Uniform(f(-1), 2), stats.uniform(-1, 3), 0.3),
    "gamma": (lambda: ds.Gamma(f(3), 2), stats.gamma(3, scale=0.5), 0.3),
    "exponential": (lambda: ds.Exponential(f(2)), stats.expon(scale=0.5), 0.3),
    "chi2": (lambda: ds.Chi2(f(3)), stats.chi2(3), 0.3),
    "inverse_gamma": (lambda: ds.InverseGamma(f(9), 2), stats.invgamma(9, scale=2), 0.3),
    "beta": (lambda: ds.Beta(f(2), 3), stats.beta(2, 3), 0.3),
    "dirichlet": (lambda: ds.Dirichlet(f([1, 2, 3])), stats.dirichlet([1, 2, 3]), PROBS),
    "bernoulli": (lambda: ds.Bernoulli(probs=f(0.3)), stats.bernoulli(0.3), 1),
    "poisson": (lambda: ds.Poisson(f(3)), stats.poisson(3), 2),
    "geometric": (lambda: ds.Geometric(probs=f(0.3)), stats.geom(0.3, -1), 2),
    "negative_binomial": (lambda: ds.NegativeBinomial(4, probs=f(0.3)), stats.nbinom(4, 0.7), 2),
    "multinomial": (lambda: ds.Multinomial(4, probs=PROBS), stats.multinomial(4, PROBS), [1, 3, 0]),
    "dirichlet_multinomial": (
        lambda: ds.DirichletMultinomial(4, PROBS),
        stats.dirichlet_multinomial(PROBS, 4),
        [1, 3, 0],
    ),
}


def run(fetches):
    return tf.Session().run(fetches)


@pytest.mark.parametrize("name", LAWS)
def test_density_moments_and_samples_agree_with_scipy(name):
    build, law, value = LAWS[name]
    ours = build()
    log_prob, mean, variance, samples = run([ours.log_prob(value), ours.mean(), ours.variance(), ours.sample(4000, 1)])
    assert log_prob == pytest.approx(law.logpdf(value) if hasattr(law, "logpdf") else law.logpmf(value))
    assert mean == pytest.approx(law.mean())
    assert variance == pytest.approx(law.var() if hasattr(law, "var") else law.cov().diagonal())
    assert samples.mean(0) == pytest.approx(mean, abs=0.07 * np.sqrt(variance).max())
    assert samples.var(0) == pytest.approx(variance, rel=0.2)
    if hasattr(law, "cdf") and hasattr(law, "pdf"):
        assert run([ours.cdf(value), ours.entropy()]) == pytest.approx([law.cdf(value), law.entropy()])


@pytest.mark.parametrize(
    "build",
    [
        lambda a: ds.Normal(a, a),
        lambda a: ds.Gamma(a, 2 * a),
        lambda a: ds.Beta(a, 2),
        lambda a: ds.Bernoulli(a),
        lambda a: ds.Dirichlet([a, 2, 3]),
        lambda a: ds.Categorical([a, 0, 1]),
        lambda a: ds.OneHotCategorical([a, 0, 1]),
        lambda a: ds.MultivariateNormalTriL(a * MEAN, a * TRIL),
        lambda a: ds.MultivariateNormalDiag(MEAN, [a, 1]),
        lambda a: ds.Independent(ds.Normal(MEAN, a), 1),
    ],
)
def test_divergence_and_entropy_are_the_means_of_log_densities(build):
    p, q = build(tf.constant(f(1.2))), build(tf.constant(f(2)))
    x = p.sample(20000, seed=1)
    estimates = [tf.reduce_mean(p.log_prob(x) - q.log_prob(x)), -tf.reduce_mean(p.log_prob(x))]
    assert run([ds.kl_divergence(p, q), p.entropy()]) == pytest.approx(run(estimates), abs=0.025)


def test_a_transformed_normal_is_a_multivariate_one():
    base, x = ds.Normal(f(0), 1), floats(3, 2)
    transformed = ds.TransformedDistribution(base, bijectors.Affine(MEAN, scale_tril=TRIL), event_shape=[2])
    for each in (transformed, ds.MultivariateNormalFullCovariance(MEAN, TRIL @ TRIL.T)):
        assert each.sample([4, 5]).shape == [4, 5, 2]
        assert run(each.log_prob(x)) == pytest.approx(stats.multivariate_normal(MEAN, TRIL @ TRIL.T).logpdf(x))


@pytest.mark.parametrize(
    "build",
    [
        lambda weights: ds.Mixture(weights, [ds.Normal(f(-2), 1), ds.Normal(f(3), 0.5)]),
        lambda weights: ds.MixtureSameFamily(weights, ds.Normal(f([-2, 3]), [1, 0.5])),
    ],
)
def test_mixtures(build):
    mixture = build(ds.Categorical(probs=f([0.25, 0.75])))
    density, mean, variance, x = run([mixture.prob(1), mixture.mean(), mixture.variance(), mixture.sample(5000, 1)])
    assert density == pytest.approx(0.25 * stats.norm.pdf(1, -2) + 0.75 * stats.norm.pdf(1, 3, 0.5))
    assert [mean, variance] == pytest.approx([1.75, 5.125])
    assert [x.mean(), x.var()] == pytest.approx([mean, variance], rel=0.06)


def test_cold_relaxed_samples_pick_classes_by_their_probabilities_and_keep_a_finite_density():
    relaxed = ds.RelaxedOneHotCategorical(0.01, probs=PROBS.astype(np.float32))
    x = relaxed.sample(4000, seed=1)
    samples, log_prob = run([x, relaxed.log_prob(x)])
    assert samples.mean(0) == pytest.approx(PROBS, abs=0.03) and np.isfinite(log_prob).all()


@pytest.mark.parametrize(
    "build",
    [
        bijectors.Exp,
        bijectors.Sigmoid,
        bijectors.Softsign,
        lambda: bijectors.Softplus(0.5),
        lambda: bijectors.Permute([2, 0, 1]),
        lambda: bijectors.Affine(PROBS, 2.0, scale_perturb_factor=floats(3, 1)),
        lambda: bijectors.Chain([bijectors.Invert(bijectors.Exp()), bijectors.AffineScalar(5, 2)]),
        lambda: bijectors.RealNVP(1, bijectors.real_nvp_default_template([4])),
        lambda: bijectors.MaskedAutoregressiveFlow(bijectors.masked_autoregressive_default_template([7])),
    ],
)
def test_a_bijector_inverts_and_knows_its_jacobian(build):
    bijector, x = build(), tf.constant(floats(1, 3))
    y = bijector.forward(x) + 0
    jacobian = tf.concat([tf.gradients(y[:, i], x)[0] for i in range(3)], 0)
    fetches = [
        bijector.inverse(y),
        jacobian,
        bijector.forward_log_det_jacobian(x, 1),
        bijector.inverse_log_det_jacobian(y, 1),
    ]
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    back, jacobian, forward, inverse = session.run(fetches)
    np.testing.assert_allclose(back, floats(1, 3))
    np.testing.assert_allclose([forward, -inverse], np.linalg.slogdet(jacobian)[1], atol=1e-12)


def test_a_subclass_gets_the_methods_that_follow_from_its_own():
    class Flat(ds.Distribution):
        def __init__(self, width):
            super().__init__(tf.float32, ds.NOT_REPARAMETERIZED, False, True)
            self.width = width

        def _prob(self, x):
            return tf.ones_like(x) / self.width

    assert run(Flat(2).copy(width=4).log_prob(1)) == pytest.approx(-np.log(4))
    with pytest.raises(NotImplementedError, match="entropy"):
        Flat(2).entropy()
    with pytest.raises(NotImplementedError, match="Flat and Normal"):
        Flat(2).kl_divergence(ds.Normal(0.0, 1.0))


@pytest.mark.parametrize(
    "build",
    [
        lambda x: ds.Normal(0.0, x, validate_args=True).mean(),
        lambda x: ds.Bernoulli(probs=x, validate_args=True).mean(),
        lambda x: ds.Gamma(1.0, 1.0, validate_args=True).prob(x),
        lambda x: ds.Categorical([0.0, 0.0]).log_prob(x),
        lambda x: ds.StudentT(-x, 0.0, 1.0, allow_nan_stats=False).mean(),
    ],
)
def test_invalid_values_are_an_error(build):
    x = tf.placeholder(tf.float32, [])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(build(x), {x: -1})


def test_utilities():
    x = floats(3, 5)
    triangle, median = run([ds.fill_triangular([1, 2, 3, 4, 5, 6]), ds.percentile(x, 50, axis=1, keep_dims=True)])
    assert triangle.tolist() == [[4, 0, 0], [6, 5, 0], [3, 2, 1]]
    np.testing.assert_array_equal(median, np.median(x, 1, keepdims=True))
