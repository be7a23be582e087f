import pytest

import eddyflow.v1 as tf


@pytest.fixture
def session(tier):
    opened = tf.Session()
    yield opened
    opened.close()


@pytest.fixture
def run(session):
    """Initialises the variables, and then runs the fetches."""

    def run_afresh(fetches, feed_dict=None):
        if tf.global_variables():
            session.run(tf.global_variables_initializer())
        return session.run(fetches, feed_dict)

    return run_afresh
