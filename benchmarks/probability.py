"""Time TensorFlow Probability 0.8's samplers. Run this with `eddyflow run`, and with a Python that has TensorFlow 1.15.

Both need `pip install --no-deps tensorflow-probability==0.8.0 cloudpickle decorator gast==0.2.2`.
"""

import time

import numpy as np
import tensorflow.compat.v1 as tf
import tensorflow_probability as tfp

tfd = tfp.distributions
RUNS = 4
random = np.random.RandomState(0)
FEATURES = random.randn(100, 5).astype(np.float32)
LABELS = np.float32(random.logistic(size=100) < FEATURES @ [1, -2, 0.5, 0, 1])


def log_posterior(weights):
    """A logistic regression, for a batch of chains."""
    likelihood = tfd.Bernoulli(logits=tf.matmul(weights, FEATURES, transpose_b=True)).log_prob(LABELS)
    return tf.reduce_sum(tfd.Normal(0.0, 2.0).log_prob(weights), -1) + tf.reduce_sum(likelihood, -1)


def posterior_mean(kernel, draws):
    (chains,) = tfp.mcmc.sample_chain(draws, [tf.zeros([4, 5])], kernel=kernel, trace_fn=None, parallel_iterations=1)
    return tf.reduce_mean(chains)


def hmc():
    return posterior_mean(tfp.mcmc.HamiltonianMonteCarlo(log_posterior, 0.1, 10, seed=1), 1000)


def nuts():
    return posterior_mean(tfp.mcmc.NoUTurnSampler(log_posterior, 0.1, max_tree_depth=6, seed=1), 200)


def lbfgs():
    def rosenbrock(x):
        return tf.reduce_sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)

    start = tf.Variable(np.full(20, -1.0))
    found = tfp.optimizer.lbfgs_minimize(
        lambda x: tfp.math.value_and_gradient(rosenbrock, x), start, max_iterations=500
    )
    return tf.reduce_mean(found.position)


def state_space():
    """The gradient of a Kalman filter's likelihood over 200 steps."""
    series = np.float32(np.sin(np.arange(200) / 5) + np.arange(200) / 50)
    model = tfp.sts.Sum([tfp.sts.LocalLinearTrend(), tfp.sts.Seasonal(4)])
    scales = [tf.Variable(scale) for scale in (0.1, 0.2, 0.05, 0.01)]
    return tf.add_n(tf.gradients(model.make_state_space_model(200, scales).log_prob(series[:, None]), scales))


def main():
    tf.logging.set_verbosity(tf.logging.ERROR)
    one_thread = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    for build in (hmc, nuts, lbfgs, state_space):
        with tf.Graph().as_default(), tf.Session(config=one_thread) as session:
            result, seconds, values = build(), [], []
            session.run(tf.global_variables_initializer())
            for _ in range(RUNS):
                began = time.process_time()
                values.append(session.run(result))
                seconds.append(time.process_time() - began)
        print(f"{build.__name__}: {1000 * min(seconds):.2f} ms of processor time, results {np.round(values, 4)}")


if __name__ == "__main__":
    main()
