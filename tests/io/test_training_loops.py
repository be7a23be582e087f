import pytest

import eddyflow.v1 as tf


def test_an_evaluation_counts_the_steps_that_its_own_ops_add():
    runs = tf.get_local_variable("runs", initializer=0)
    ops = [runs.assign_add(1), tf.contrib.training.get_or_create_eval_step().assign_add(1)]
    hooks = [tf.contrib.training.StopAfterNEvalsHook(6)]
    assert tf.contrib.training.evaluate_once(None, eval_ops=ops, final_ops=runs, hooks=hooks) == 3


def test_waiting_for_step_zero_does_not_read_the_step():
    tf.train.get_or_create_global_step()
    hook = tf.train.GlobalStepWaiterHook(0)
    hook.begin()
    hook.before_run(tf.train.SessionRunContext(None, tf.Session()))


@pytest.mark.parametrize(("close", "files"), [(True, 2), (False, 1)])
def test_each_event_file_of_a_supervisor_has_the_graph_and_the_meta_graph_once(tmp_path, close, files):
    tf.Variable([7], name="global_step")
    supervisor = tf.train.Supervisor(logdir=str(tmp_path))
    for _ in range(2):
        with supervisor.managed_session(close_summary_writer=close):
            pass
    paths = list(tmp_path.glob("events.*"))
    assert len(paths) == files
    for path in paths:
        kinds = [event.WhichOneof("what") for event in tf.train.summary_iterator(str(path))]
        assert kinds.count("graph_def") == kinds.count("meta_graph_def") == 1


def test_the_basic_loop_starts_again_after_an_abort():
    supervisor, sessions = tf.train.Supervisor(), []

    def step(session, last):
        sessions.append(session)
        if len(sessions) == 1:
            raise tf.errors.AbortedError(None, None, "interrupted")
        if len(sessions) == last:
            supervisor.request_stop()

    tf.train.basic_train_loop(supervisor, step, [3])
    assert sessions[0] is not sessions[1] is sessions[2]


@pytest.mark.parametrize("as_signature", [False, True])
def test_a_saved_model_loads_in_steps(tmp_path, as_signature):
    private, folder = tf.python.saved_model, str(tmp_path / "model")
    weight, session = tf.Variable(5, name="weight"), tf.Session()
    session.run(weight.initializer)
    builder = (private.builder._SavedModelBuilder if as_signature else tf.saved_model.Builder)(folder)
    start = {"init_op" if as_signature else "main_op": weight.assign_add(2).op}
    builder.add_meta_graph_and_variables(session, ["serve"], **start)
    builder.save()
    loader, session = private.loader_impl.SavedModelLoader(folder), tf.Session(graph=tf.Graph())
    saver, [loaded] = loader.load_graph(session.graph, ["serve"], "copy", return_elements=["weight:0"])
    loader.restore_variables(session, saver)
    assert session.run(loaded) == 5
    loader.run_init_ops(session, ["serve"], "copy")
    assert session.run(loaded) == 7
