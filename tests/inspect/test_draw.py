import shutil

import pytest
from click.testing import CliRunner

import eddyflow
import eddyflow.v1 as tf
from eddyflow.cli import main

MARKUP = "</script><img src=x onerror=\"document.title='ran'\"> {{DATA}} & <!--"


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if program is None:
        pytest.skip("Chromium is not installed")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def context(browser):
    return browser.new_context(viewport={"width": 1200, "height": 900}, has_touch=True)


@pytest.fixture
def page(context):
    """A page that must raise no error and ask for nothing but its own file."""
    opened, faults = context.new_page(), []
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
    return page.locator("#canvas").get_by_label(label, exact=True)


def holds(outer, inner):
    a, b = outer.bounding_box(), inner.bounding_box()
    return all(a[at] <= b[at] and b[at] + b[size] <= a[at] + a[size] for at, size in (("x", "width"), ("y", "height")))


def section(page, heading):
    return page.locator("#panel").get_by_label(heading, exact=True)


def title(page):
    return page.inner_text("#panel-title")


def search(page, text):
    page.keyboard.press("/")
    page.keyboard.type(text)
    return page.locator("#results .name").all_inner_texts()


def go_to(page, text):
    search(page, text)
    page.keyboard.press("Enter")


def follow(page, heading, text):
    section(page, heading).locator(".row", has_text=text).locator(".link").first.click()


def scene_box(page):
    return page.locator("#drawing").bounding_box()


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
    assert holds(page.locator("#canvas"), item(page, "head"))
    assert "float32[7, 2]" in page.inner_text("#panel") and "test_draw.py:" in page.inner_text("#panel")


def test_a_tensor_that_a_branch_only_hands_on_is_drawn(page, tmp_path):
    a, b = (tf.placeholder(tf.float32, [7], name=name) for name in "ab")
    show(page, tmp_path, tf.cond(tf.placeholder(tf.bool, []), lambda: a, lambda: b, name="choice"))
    item(page, "b").click()
    assert page.locator(".item.input").count() == 3
    assert section(page, "Used by").locator(".link").all_inner_texts() == ["choice/Merge"]


def test_a_large_graph_shows_little_at_once_and_any_op_can_be_found(page, tmp_path):
    values = [tf.placeholder(tf.float32, [3])]
    for number in range(5000):
        values.append(tf.add(values[-1], values[number * 7 // 8], name=f"op{number}"))
    show(page, tmp_path, values[-1])
    assert 0 < page.locator(".item").count() <= 60
    go_to(page, "op4321")
    assert holds(page.locator("#canvas"), item(page, "op4321"))
    assert page.locator(".item").count() < 250


def test_names_stay_text(page, tmp_path):
    op = tf.identity(tf.constant(MARKUP), name="odd").op
    op.name = op.type = MARKUP.replace("/", "|")
    op.origin = MARKUP, 1
    show(page, tmp_path, op)
    assert search(page, "<img src") == [op.name]
    page.keyboard.press("Enter")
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


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The address of the page of a training graph that was loaded from a file, with a loop and its gradient."""
    folder = tmp_path_factory.mktemp("trained")
    with tf.Graph().as_default():
        x = tf.placeholder(tf.float32, [None, 4], name="x")
        w = tf.get_variable("w", [4, 4])
        state = tf.while_loop(lambda i, _: i < 3, lambda i, h: (i + 1, tf.tanh(h @ w)), [0, x], name="steps")[1]
        left, right = tf.split(state, 2, 1, name="halves")
        scores = tf.layers.dense(tf.add_n([right, left, right], name="total"), 2, name="head")
        with tf.name_scope("loss"):
            loss = tf.reduce_mean(scores)
        tf.train.AdamOptimizer().minimize(loss, tf.train.create_global_step(), name="train")
        tf.train.export_meta_graph(str(folder / "model.meta"))
    done = CliRunner().invoke(main, ["show", str(folder / "model.meta"), "--html", str(folder / "graph.html")])
    assert done.exit_code == 0, done.output
    return (folder / "graph.html").as_uri()


def test_typing_finds_ops_by_exact_name_and_by_type(page, trained):
    page.goto(trained)
    page.click("#search")
    page.keyboard.type("loss/Meanx")
    page.keyboard.press("Backspace")
    page.keyboard.press("Enter")
    assert title(page) == "loss/Mean" and "loss/Mean:0" in page.inner_text("#panel")
    assert "created at" not in page.inner_text("#panel")

    found = search(page, "MatMul")
    assert set(found[:2]) == {"steps/matmul", "head/MatMul"} and any("gradients" in name for name in found)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    assert title(page) == found[1]

    assert search(page, "x:0")[0] == "x"
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "back"


def test_an_output_is_traced_back_through_a_loop_to_the_input(page, trained):
    page.goto(trained)
    follow(page, "Outputs to fetch", "loss/Mean:0")
    assert "x:0" in section(page, "Depends on the inputs").inner_text()
    for text in ("head/BiasAdd", "head/MatMul", "total"):
        follow(page, "Inputs", text)
    assert section(page, "Inputs").locator(".link").all_inner_texts() == ["halves:1", "halves:0", "halves:1"]
    assert page.locator(".edge.into").count() == 1 and "out" in item(page, "MatMul").get_attribute("class").split()
    for text in ("halves:0", "steps", "last value of", "next value", "steps/matmul", "carry 1", "start"):
        follow(page, "Inputs", text)
    assert title(page) == "x" and holds(page.locator("#canvas"), item(page, "x"))

    page.go_back()
    assert title(page) == "steps carry 1"
    page.click("#back")
    page.locator("#panel-title", has_text="steps/matmul").wait_for()
    page.reload()
    assert title(page) == "steps/matmul"


def test_a_loaded_loop_reads_as_a_loop_and_a_train_op_waits_for_its_updates(page, trained):
    page.goto(trained)
    go_to(page, "steps")
    carried = " ".join(section(page, "Carried values").inner_text().split())
    assert "startx:0" in carried and "next valuesteps/Tanh:0" in carried
    assert "x:0" in section(page, "Inputs").inner_text()
    loop = page.locator(".item.loop.selected")
    assert holds(loop.get_by_label("test", exact=True), loop.get_by_label("Less", exact=True))
    assert holds(loop.get_by_label("body", exact=True), loop.get_by_label("Tanh", exact=True))
    assert not any(name in loop.text_content() for name in ("Enter", "Merge", "Switch", "NextIteration"))

    page.keyboard.press("o")
    follow(page, "Ops to run", "train")
    assert "train/update" in section(page, "Runs after").inner_text()


def test_keys_and_buttons_pan_and_zoom(page, tmp_path):
    show(page, tmp_path, model())
    start = scene_box(page)
    page.keyboard.press("ArrowRight")
    assert scene_box(page)["x"] < start["x"] - 50
    page.keyboard.press("+")
    assert scene_box(page)["width"] > 1.2 * start["width"]
    page.click("#zoom-out")
    assert scene_box(page)["width"] == pytest.approx(start["width"], rel=0.05)
    page.keyboard.press("Tab")
    item(page, "head").focus()
    page.keyboard.press("Enter")
    assert item(page, "head").get_attribute("aria-expanded") == "true"


def test_a_phone_can_pinch_tap_and_close_the_panel(page, context, tmp_path):
    page.set_viewport_size({"width": 380, "height": 700})
    show(page, tmp_path, model())
    assert not page.is_visible("#panel") and holds(page.locator("#canvas"), page.locator("#drawing"))
    item(page, "x").tap()
    assert title(page) == "x" and holds(page.locator("#canvas"), item(page, "x"))
    page.tap("#close")
    assert not page.is_visible("#panel") and page.evaluate("document.documentElement.scrollWidth") == 380

    width, touch = scene_box(page)["width"], context.new_cdp_session(page)
    for kind, spread in [("touchStart", 40), ("touchMove", 80), ("touchMove", 120)]:
        points = [{"x": 190 - spread, "y": 400, "id": 0}, {"x": 190 + spread, "y": 400, "id": 1}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    assert scene_box(page)["width"] == pytest.approx(3 * width, rel=0.1)
