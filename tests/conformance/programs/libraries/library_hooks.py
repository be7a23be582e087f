"""What libraries built on TensorFlow register with it, and the private names that they reach for."""
import numpy as np
import tensorflow as tf
from record import emit, raises
from tensorflow.contrib.eager.python import tfe
from tensorflow.python.client.session import register_session_run_conversion_functions
from tensorflow.python.framework import ops
from tensorflow.python.ops import control_flow_util, io_ops, variable_scope
from tensorflow.python.ops.rnn import rnn_cell_impl
from tensorflow.python.training import monitored_session

emit("reached through another module", rnn_cell_impl.GRUCell is tf.nn.rnn_cell.GRUCell)
emit("graph mode tests", callable(tfe.run_all_tests_in_graph_and_eager_modes))


class Boxed(object):
    def __init__(self, tensor):
        self.tensor, self.dtype, self.shape = tensor, tensor.dtype, tensor.shape

    def __add__(self, other):
        return self.tensor + other


tf.register_tensor_conversion_function(Boxed, lambda box, *args, **kwargs: box.tensor)
register_session_run_conversion_functions(
    Boxed, lambda box: ([box.tensor, box.tensor], lambda values: values[0] + values[1]), lambda box, value: [(box.tensor, value + 1)]
)
box = Boxed(tf.placeholder(tf.int32, []))
picked = tf.range(10, 20)[box]
sess = tf.Session()
emit("own type", [sess.run([box, picked], {box: n}) for n in (1, 2)])

with tf.variable_scope("outer") as outer:
    weight = tf.get_variable("w", initializer=[1.0, 2.0])
with variable_scope._pure_variable_scope(outer, reuse=True):
    emit("pure scope", [tf.get_variable("w").name, tf.constant(1, name="plain").name])
with tf.variable_scope(outer, custom_getter=lambda getter, **kwargs: getter(**dict(kwargs, reuse=None))):
    emit("reuse of None", tf.get_variable("w") is weight)

ops.register_proto_function(
    "notes",
    tf.NodeDef,
    lambda note, export_scope=None: tf.NodeDef(name=note["text"]),
    lambda proto, import_scope=None: {"text": proto.name, "scope": import_scope},
)
tf.add_to_collection("notes", {"text": "hello"})
sess.run(weight.initializer)
path = tf.train.Saver().save(sess, "./model")
emit("raw restore", sess.run(io_ops.restore_v2(path, ["outer/w"], [""], [tf.float32])))
with tf.Graph().as_default():
    tf.train.import_meta_graph(path + ".meta", import_scope="copy")
    emit("own collection", tf.get_collection("notes"))

check = tf.assert_positive(tf.reduce_sum(tf.constant([[1, 1], [0, 0]]), 1))
with raises("a computed check fails when it runs", tf.errors.InvalidArgumentError):
    sess.run(check)

for family in (tf.distributions.Normal, tf.distributions.Exponential, tf.distributions.Bernoulli):
    emit(family.__name__, {name: shape.as_list() for name, shape in family.param_static_shapes([2, 3]).items()})
emit("param_shapes", sess.run(tf.distributions.Uniform.param_shapes(tf.shape(np.ones([4, 1])))))

kinds = [getattr(tf.train, name + "Optimizer") for name in ("Adam", "Ftrl", "ProximalAdagrad")]
emit("optimizers' base", [kind.__base__ is tf.train.Optimizer for kind in kinds])
emit("private attributes", [picked._op is picked.op, picked._value_index, picked.op._outputs == [picked]])
emit("do_not_convert", tf.autograph.experimental.do_not_convert()(lambda: 3)())

hooked = monitored_session._HookedSession(sess, [tf.train.FeedFnHook(lambda: {box.tensor: 4})])
emit("hooks around a plain session", [hooked.run(picked), hooked.should_stop()])

first, second = tf.constant(1.0, name="first"), tf.constant(2.0, name="second")
middle = tf.negative(first, name="middle")
with tf.control_dependencies([second]):
    last = tf.square(middle, name="last")
for options in ({}, {"control_inputs": True, "inclusive": False}, {"stop_at_ts": [first]}):
    emit("walk back", sorted(op.name for op in tf.contrib.graph_editor.get_backward_walk_ops(last.op, **options)))


def report_context():
    context = tf.get_default_graph()._get_control_flow_context()
    around = [control_flow_util.GetContainingWhileContext(context), control_flow_util.GetContainingXLAContext(context)]
    emit("context", [each is None for each in [context] + around])
    return tf.constant(1)


report_context()
tf.cond(first > 0, report_context, lambda: 0)
tf.while_loop(lambda i: i < 1, lambda i: tf.cond(i < 1, report_context, lambda: i), [0])
emit("variables of the root scope", [each.name for each in tf.get_variable_scope().trainable_variables()])
