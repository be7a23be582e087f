"""Each pass on IR that is built by hand: that it fires, and that it leaves alone what it must."""

import textwrap

import numpy as np
import pytest

from eddyflow.compiler.backends.cpu import gemm_rewrites
from eddyflow.compiler.backends.cpu.destination_passing import pass_destinations
from eddyflow.compiler.backends.cpu.expand import expand_high_level
from eddyflow.compiler.backends.cpu.fusion.epilogue import fuse_epilogues
from eddyflow.compiler.backends.cpu.fusion.producer import Fusion
from eddyflow.compiler.backends.cpu.fusion.sibling import fuse_siblings
from eddyflow.compiler.backends.cpu.layout.choice import assign_layouts
from eddyflow.compiler.backends.cpu.memoize import memoize_weights
from eddyflow.compiler.backends.cpu.nodes import Recall
from eddyflow.compiler.backends.cpu.partition.reductions import split_reductions
from eddyflow.compiler.backends.cpu.partition.rewrite import partition_loops
from eddyflow.compiler.backends.cpu.schedule import sink_updates
from eddyflow.compiler.backends.cpu.target import Target
from eddyflow.compiler.ir import arrays, builder, maps, nodes, views
from eddyflow.compiler.ir.builder import check, constant, param, placed
from eddyflow.compiler.ir.clone import clone
from eddyflow.compiler.ir.high_level import HighLevel
from eddyflow.compiler.ir.printer import to_text
from eddyflow.compiler.ir.values import BOOL, F32, I64, U8
from eddyflow.compiler.ir.verifier import InvalidIR, verify
from eddyflow.compiler.lower import flow
from eddyflow.compiler.lower.rules.matmul import matmul
from eddyflow.compiler.passes.dce import eliminate_dead_code
from eddyflow.compiler.passes.read_checks import drop_read_checks

AVX2 = Target("x86_64-unknown-linux-gnu", "haswell", "+avx,+avx2,+fma")


@pytest.fixture
def program():
    with builder.building(nodes.Program(), scalarized_floats=4) as built:
        yield built


def run(program, outputs, *passes):
    program.outputs = list(outputs)
    for each in passes:
        eliminate_dead_code(program)
        each(program)
        verify(program, "the pass")
    eliminate_dead_code(program)


def expand(program):
    expand_high_level(program, AVX2, 2)


def kinds(region):
    return [type(node).__name__ for node in region.nodes]


def two_carries(x):
    return flow.repeat(9, lambda i, a, b: (a + maps.cast(i, F32), maps.apply("exp", b)), x, x)


def test_dead_code_elimination_drops_a_carry_and_the_text_is_stable(program):
    constant(np.zeros(100))  # Unprinted values take no number.
    run(program, two_carries(param(F32, (20,)))[:1])
    assert to_text(program) == textwrap.dedent("""\
        program(%0: f32[20]):
          %1: i64, %2: f32[20] = for %3 < 9 (%4: f32[20] = %0):
            %5: f32 = map cast %3
            %6: f32[20] = map add %4, %5
            next %6
          return %2""")


def test_dead_code_elimination_keeps_effects(program):
    x = param(F32)
    check(x > 0, "positive")
    maps.apply("exp", x)
    run(program, [])
    assert kinds(program) == ["Map", "Check"]


def test_the_builder_merges_equal_nodes_and_hoists_them_unless_a_check_guards_them(program):
    w, x, n = param(F32, (20,)), param(F32, (20,)), param(I64)

    def step(i, total):
        builder.begin(None)
        hoisted = maps.apply("exp", w)
        assert maps.apply("exp", w) is hoisted and hoisted.region is program
        check(n < 20, "in range")
        assert views.row(x, n).region.kind == "body"
        return [total + hoisted]

    flow.repeat(n, step, x)


def test_a_clone_prints_alike_and_shares_no_value(program):
    run(program, two_carries(param(F32, (20,))))
    text, (loop,), twins = to_text(program), program.nodes, {}
    program.nodes, program.outputs = [clone(loop, program, twins)], [twins[out] for out in program.outputs]
    verify(program, "cloning")
    assert to_text(program) == text and not set(twins) & set(twins.values())


@pytest.mark.parametrize(
    "damage, message",
    [
        (lambda program, loop: loop.body.nodes.reverse(), "not defined"),
        (lambda program, loop: program.outputs.append(loop.carries[0].next), "not defined"),
        (lambda program, loop: setattr(loop.carries[0], "next", loop.index), "carry changes type"),
        (lambda program, loop: setattr(loop.body.nodes[-1], "fn", "add"), "no function add"),
        (lambda program, loop: setattr(loop.body.nodes[-1].out, "shape", (21,)), "another shape"),
        (lambda program, loop: setattr(loop.body.nodes[0], "region", program), "another region"),
    ],
)
def test_the_verifier_names_a_fault(program, damage, message):
    run(program, two_carries(param(F32, (20,))))
    damage(program, program.nodes[0])
    with pytest.raises(InvalidIR, match=f"After damage: .*{message}"):
        verify(program, "damage")


@pytest.mark.parametrize("own_row", [True, False])
def test_read_checks_go_only_where_each_iteration_has_its_own_item(program, own_row):
    marks = placed(nodes.Empty(zeroed=True), (U8, (9,))).out

    def step(i):
        check(~placed(nodes.Mark(marks, i if own_row else i // 2), (BOOL, ())).out, "read twice")
        return []

    flow.repeat(9, step)
    run(program, [], drop_read_checks)
    assert len(program.all_of(nodes.Mark)) == (0 if own_row else 1)


def test_expansion_packs_a_matrix_outside_the_loop_that_uses_it(program):
    w = param(F32, (256, 256))

    def step(i, h):
        builder.begin(None)
        return [matmul(h, w)]

    run(program, flow.repeat(9, step, param(F32, (8, 256))), expand)
    (product,) = program.all_of(nodes.Contract)
    packed = product.b.node.base
    assert not program.all_of(HighLevel) and product.region.in_loop
    assert packed.shape == (16, 256, 16) and packed.region is program


def test_destination_passing_removes_a_concat(program):
    x = param(F32, (1, 20))
    (rows,) = flow.repeat(9, lambda i, t: [arrays.update_row(t, i, views.row(x, 0))], arrays.empty(F32, (9, 20)))
    run(program, [arrays.concat([x, rows], 0)], pass_destinations)
    assert not program.all_of(nodes.Concat) and program.all_of(nodes.While)[0].carries[0].param.shape == (10, 20)


def test_a_product_is_narrowed_to_the_columns_that_are_read(program):
    product = matmul(param(F32, (4, 10)), param(F32, (10, 96)))
    run(program, [views.part(product, 1, 32, 64) + 1], expand, gemm_rewrites.narrow_products)
    assert program.all_of(nodes.Contract)[0].out.shape == (4, 64)


def outer_products(batch):
    xs = param(F32, (40, batch, 64))

    def step(i, total):
        row = views.stored(maps.apply("tanh", views.row(xs, i)))
        return [total + matmul(views.swapped(row), row)]

    return flow.repeat(40, step, param(F32, (64, 64)))


def test_an_addend_is_fused_into_its_product(program):
    run(program, outer_products(2), expand, gemm_rewrites.fuse_addends)
    (loop,), (product,) = program.all_of(nodes.While), program.all_of(nodes.Contract)
    assert product.addend is loop.carries[0].param and product.out is loop.carries[0].next


@pytest.mark.parametrize("batch, kind", [(2, "arm"), (20, "body")])
def test_only_shallow_products_are_saved_up(program, batch, kind):
    run(program, outer_products(batch), expand, gemm_rewrites.fuse_addends, gemm_rewrites.batch_shallow_products)
    assert program.all_of(nodes.Contract)[0].region.kind == kind


def test_layout_assignment_puts_the_long_axis_last(program):
    def step(i, x):
        return [x * arrays.reduce("add", x * x, [1], keep=True)]

    run(program, flow.repeat(99, step, param(F32, (509, 3))), lambda program: assign_layouts(program, AVX2))
    assert program.all_of(nodes.While)[0].carries[0].param.shape == (3, 509)


@pytest.mark.parametrize("axes, parts", [([1], [(16, 64)]), ([0, 1], [(32, 64)])])
def test_a_loop_is_partitioned_unless_its_rows_meet(program, axes, parts):
    def step(i, h):
        return [maps.apply("tanh", h - arrays.reduce("max", h, axes, keep=True))]

    run(program, flow.repeat(300, step, param(F32, (32, 64))), lambda program: partition_loops(program, 2))
    assert [carry.param.shape for loop in program.all_of(nodes.While) for carry in loop.carries] == parts


def test_a_long_sum_is_split_for_threads(program):
    run(program, [arrays.reduce("add", param(F32, (2**22,)))], lambda program: split_reductions(program, 16))
    assert len(program.all_of(nodes.Reduce)) > 1


@pytest.mark.parametrize("is_written", [False, True])
def test_only_weights_that_stay_are_memoized(program, is_written):
    w = placed(nodes.ReadVariable(0), (F32, (256, 512))).out
    y = matmul(param(F32, (128, 256)), w)
    if is_written:
        placed(nodes.WriteVariable(w + 1, 0))
    run(program, [y], expand, memoize_weights)
    assert len(program.all_of(Recall)) == (0 if is_written else 1)


def test_an_update_sinks_below_a_reader_of_its_base(program):
    x = param(F32, (100,))
    run(program, [arrays.update_row(x, 3, constant(1, F32)), arrays.reduce("add", x)], sink_updates)
    assert kinds(program) == ["Reduce", "Update"]


def test_producer_fusion_gives_a_chain_one_kernel(program):
    run(program, [arrays.reduce("add", views.swapped(maps.apply("exp", param(F32, (20, 30)))), [0])])
    assert [type(node) for node in Fusion(program).kernels] == [nodes.Reduce]


@pytest.mark.parametrize(("rows", "fn", "is_stored"), [(4000, "sub", False), (40, "sub", True), (4000, "div", True)])
def test_a_cheap_map_of_one_large_tensor_is_recomputed_by_each_user(rows, fn, is_stored, program):
    centered = maps.apply(fn, param(F32, (rows, 32)), param(F32, (32,)))
    run(program, [arrays.reduce("add", centered, [0]), maps.apply("exp", centered)])
    assert Fusion(program).in_memory(centered) == is_stored


def test_a_map_of_two_large_tensors_is_stored_for_its_users(program):
    difference = param(F32, (4000, 32)) - param(F32, (4000, 32))
    run(program, [arrays.reduce("add", difference, [0]), maps.apply("exp", difference)])
    assert Fusion(program).in_memory(difference)


def test_sibling_fusion_joins_the_maps_of_a_loop(program):
    x = param(F32, (40,))
    run(program, flow.repeat(9, lambda i, a, b: (a + b, a * b), x, x))
    fusion = Fusion(program)
    fuse_siblings(fusion)
    assert [len(kernel.outs) for kernel in fusion.kernels.values()] == [2]


def test_epilogue_fusion_absorbs_a_product(program):
    y = maps.maximum(matmul(param(F32, (200, 30)), param(F32, (30, 64))) + param(F32, (64,)), 0)
    run(program, [y], expand)
    fusion = Fusion(program)
    fuse_epilogues(fusion)
    assert [kernel.product for kernel in fusion.kernels.values()] == program.all_of(nodes.Contract)
