import pytest

from eddyflow.launch.scan import scan


@pytest.mark.parametrize(
    "source, lines",
    [
        ("try:\n  f = tf.image_summary\nexcept:\n  f = tf.summary.image", []),
        ("try:\n  f = tf.nn.conv2d_transpose\nexcept AttributeError:\n  f = tf.nn.deconv2d", []),
        ("try:\n  f = tf.image_summary\nexcept AttributeError:\n  f = tf.nn.deconv2d", [5]),
        ("try:\n  tf.pack([1])\nexcept KeyboardInterrupt:\n  tf.stack([1])", [3]),
        ("try:\n  tf.pack([1])\nexcept Exception:\n  print('failed')", [3]),
        ("try:\n  tf.lite.TFLiteConverter()\nexcept AttributeError:\n  pass", [3]),
        ("if 'concat_v2' in dir(tf):\n  f = tf.concat_v2\nelse:\n  f = tf.concat", []),
        ("if hasattr(tf, 'stack'):\n  f = tf.mul\nelse:\n  f = tf.pack", [3]),
    ],
)
def test_only_the_alternative_that_would_run_is_checked(tmp_path, source, lines):
    (file := tmp_path / "main.py").write_text(f"import tensorflow as tf\n{source}")
    assert [finding.line for finding in scan(file)] == lines
