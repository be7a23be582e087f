import shutil

import pytest

import eddyflow
import eddyflow.v1 as tf

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> {{DATA}} & <!--"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def page(browser):
    """A page that must raise no error and ask for nothing but its own file."""
    opened, faults = browser.new_page(viewport={"width": 1200, "height": 900}), []
    opened.on("pageerror", lambda error: faults.append(error))
    opened.on("console", lambda message: faults.append(message.text))
    opened.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))
    yield opened
    opened.close()
    assert not faults


def show(page, tmp_path, fetches):
    eddyflow.draw(fetches, tmp_path / "graph.html")
    page.goto((tmp_path / "graph.html").as_uri())


def item(page, label):
    return page.get_by_label(label, exact=True)


def holds(outer, inner):
    a, b = outer.bounding_box(), inner.bounding_box()
    return all(a[at] <= b[at] and b[at] + b[size] <= a[at] + a[size] for at, size in (("x", "width"), ("y", "height")))


def model():
    x = tf.placeholder(tf.float32, [None, 7], name="x")

    def body(i, h):
        return i + 1, tf.cond(i > 1, lambda: tf.tanh(h, name="squash"), lambda: h, name="choice")

    return tf.layers.dense(tf.while_loop(lambda i, _: i < 3, body, [0, x], name="steps")[1], 2, name="head")


def test_boxes_nest_and_fold_and_edges_have_shapes(page, tmp_path):
    show(page, tmp_path, model())
    for outer, inner in [("steps", "choice"), ("choice", "true"), ("true", "squash")]:
        assert holds(item(page, outer), item(page, inner))
    assert "(?, 7)" in page.locator(".shape").all_text_contents()
    assert page.locator(".edge.next").count() == 2
    item(page, "steps").locator("> .bar").click()
    assert item(page, "squash").count() == item(page, "kernel").count() == 0
    item(page, "head").click()
    item(page, "kernel").click()
    assert "float32[7, 2]" in page.inner_text("#panel") and "test_draw.py:" in page.inner_text("#panel")


def test_a_tensor_that_a_branch_only_hands_on_is_drawn(page, tmp_path):
    a, b = (tf.placeholder(tf.float32, [7], name=name) for name in "ab")
    show(page, tmp_path, tf.cond(tf.placeholder(tf.bool, []), lambda: a, lambda: b, name="choice"))
    item(page, "b").last.click()
    assert page.locator(".item.input").count() == 3 and "Used by (1)\nchoice" in page.inner_text("#panel")


def test_a_large_graph_shows_little_at_once_and_any_op_can_be_found(page, tmp_path):
    values = [tf.placeholder(tf.float32, [3])]
    for number in range(5000):
        values.append(tf.add(values[-1], values[number * 7 // 8], name=f"op{number}"))
    show(page, tmp_path, values[-1])
    assert 0 < page.locator(".item").count() <= 60
    page.fill("#search", "op4321")
    page.press("#search", "Enter")
    assert holds(page.locator("#canvas"), item(page, "op4321"))
    assert page.locator(".item").count() < 200


def test_names_stay_text(page, tmp_path):
    op = tf.identity(tf.constant(MARKUP), name="odd").op
    op.name = op.type = MARKUP.replace("/", "|")
    op.origin = MARKUP, 1
    show(page, tmp_path, op)
    page.locator(".item").click()
    assert "</script><img" in page.inner_text("#panel") and op.name in page.inner_text("#panel")
    assert page.title() == page.inner_text("h1") == f"run({op.name})"
    assert page.locator("img").count() == 0


def test_a_notebook_shows_it_inline(page):
    page.set_content(eddyflow.draw(model())._repr_html_())
    item(page.frame_locator("iframe"), "squash").wait_for()
    assert "(?, 7)" in page.frame_locator("iframe").locator(".shape").all_text_contents()


def test_an_empty_graph(page, tmp_path):
    show(page, tmp_path, tf.Graph())
    page.click("#fit")
    assert page.locator(".item").count() == 0


def test_show_draws_a_model_file(page, command, tmp_path):
    model()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, str(tmp_path / "model"))
    assert command("show", "model", "--html", "graph.html").returncode == 0
    page.goto((tmp_path / "graph.html").as_uri())
    assert item(page, "head").count() == 1 and page.locator(".item.loop").count() == 1

    (tmp_path / "model.meta").unlink()
    refused = command("show", "model", "--html", "other.html")
    assert "holds no graph" in refused.stderr and not (tmp_path / "other.html").exists()
