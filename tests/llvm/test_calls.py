"""Recursion and function pointers."""

import numpy as np
import pytest

import simgpu

LANES = 70


def kernel(functions, body):
    """The body makes %r from %x."""
    text = f"""{functions}
    define amdgpu_kernel void @k(ptr addrspace(1) %p) {{
      %t = call i32 @llvm.amdgcn.workitem.id.x()
      %at = getelementptr i32, ptr addrspace(1) %p, i32 %t
      %x = load i32, ptr addrspace(1) %at
      {body}
      store i32 %r, ptr addrspace(1) %at
      ret void
    }}"""
    return simgpu.parse(text.replace("; ", "\n"), target="gfx942")


def results(functions, values, body="%r = call i32 @f(i32 %x)", **options):
    values = np.array(values, np.int32)
    assert kernel(functions, body).launch(values, grid=1, block=len(values), **options).notes == []
    return values.tolist()


def recursive(more, first="", base="%n", parameters="i32 %n", name="f"):
    """`more` makes %r, and has %m for n - 1."""
    return f"""define i32 @{name}({parameters}) {{
      {first}
      %small = icmp slt i32 %n, 1; br i1 %small, label %done, label %more
    more:
      %m = sub i32 %n, 1; {more}; ret i32 %r
    done:
      ret i32 {base}
    }}
    """


SUM = recursive("%a = call i32 @f(i32 %m); %r = add i32 %a, %n")
TREE = recursive(
    "%a = call i32 @f(i32 %m); %l = sub i32 %n, 2; %b = call i32 @f(i32 %l); %c = mul i32 %a, %n; %r = sub i32 %c, %b"
)
CELL = "%cell = alloca i32, addrspace(5)"


def tree(n):
    return n if n < 1 else tree(n - 1) * n - tree(n - 2)


@pytest.mark.parametrize("options", [{}, {"check": False}, {"trace": "run.trace"}], ids=str)
def test_lanes_recurse_to_depths_of_their_own(options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = [lane * 5 % 7 for lane in range(LANES)]
    assert results(TREE, values, **options) == [*map(tree, values)]


def test_a_recursion_is_called_twice_and_from_another():
    outer = recursive("%a = call i32 @f(i32 %n); %b = call i32 @g(i32 %m); %r = add i32 %a, %b", name="g")
    body = "%y = call i32 @g(i32 %x); %z = call i32 @f(i32 %x); %r = sub i32 %y, %z"
    assert results(TREE + outer, range(6), body) == [sum(map(tree, range(1, n))) for n in range(6)]


def test_functions_call_each_other_from_a_loop():
    loop = """define i32 @g(i32 %n) {
    entry:
      br label %loop
    loop:
      %i = phi i32 [0, %entry], [%j, %loop]; %s = phi i32 [0, %entry], [%u, %loop]
      %v = call i32 @f(i32 %i); %u = add i32 %s, %v; %j = add i32 %i, 1
      %again = icmp sle i32 %j, %n; br i1 %again, label %loop, label %out
    out:
      ret i32 %u
    }"""
    first = recursive("%r = call i32 @g(i32 %m)", base="1")
    assert results(first + loop, [0, 5, 1, 4, 2, 3]) == [1, 16, 1, 8, 2, 4]


@pytest.mark.parametrize("check", [True, False])
def test_each_frame_has_its_own_allocas(check):
    """Each call adds its n to its caller's cell, and returns ten times what its callee did plus its own cell."""
    function = recursive(
        "%a = call i32 @f(i32 %m, ptr addrspace(5) %cell); %own = load i32, ptr addrspace(5) %cell; "
        "%b = mul i32 %a, 10; %r = add i32 %b, %own",
        f"{CELL}; store i32 %n, ptr addrspace(5) %cell; %old = load i32, ptr addrspace(5) %up; "
        "%new = add i32 %old, %n; store i32 %new, ptr addrspace(5) %up",
        parameters="i32 %n, ptr addrspace(5) %up",
    )
    body = f"{CELL}; store i32 0, ptr addrspace(5) %cell; %r = call i32 @f(i32 %x, ptr addrspace(5) %cell)"
    assert results(function, [4, 0, 2, 3], body, check=check) == [1357, 0, 13, 135]


def kinds(functions, values, body="%r = call i32 @f(i32 %x)"):
    with pytest.raises(simgpu.KernelFault) as caught:
        results(functions, values, body)
    return {finding.kind for finding in caught.value.findings}


def test_a_frame_cannot_reach_into_the_next():
    past = "%q = getelementptr i32, ptr addrspace(5) %cell, i32 1; store i32 %n, ptr addrspace(5) %q"
    assert kinds(recursive(f"{past}; %r = call i32 @f(i32 %m)", CELL), [2]) == {"out-of-bounds"}


def test_a_frame_does_not_inherit_what_an_earlier_one_wrote():
    first = f"{CELL}; %stale = load i32, ptr addrspace(5) %cell; store i32 1, ptr addrspace(5) %cell"
    function = recursive("%a = call i32 @f(i32 0); %r = call i32 @f(i32 0)", first, base="%stale")
    assert kinds(function, [1, 1]) == {"uninitialized"}


def test_poison_that_is_kept_over_a_call_counts_only_if_it_is_used():
    more = "%bad = shl i32 1, %n; %a = call i32 @f(i32 0); %fits = icmp ult i32 %n, {}; "
    more += "%r = select i1 %fits, i32 %bad, i32 %a"
    assert results(recursive(more.format(32)), [3, 40]) == [8, 0]
    assert kinds(recursive(more.format(64)), [3, 40]) == {"poison"}


def test_depth_has_a_limit():
    assert results(SUM, [1023, 3], check=False) == [1023 * 512, 6]
    with pytest.raises(simgpu.InputError, match=r"line 7: .*more than 1,024 calls deep"):
        results(SUM, [1024, 3], check=False)


def test_cross_lane_operations_run_only_while_the_lanes_recurse_together():
    function = recursive(
        "call void @llvm.amdgcn.s.barrier(); %a = call i32 @f(i32 %m); %b = call i64 @llvm.amdgcn.ballot.i64(i1 true); "
        "%c = call i64 @llvm.ctpop.i64(i64 %b); %d = trunc i64 %c to i32; %r = add i32 %a, %d"
    )
    assert results(function, [3] * LANES) == [3 * 64] * 64 + [3 * 6] * 6
    with pytest.raises(simgpu.InputError, match="lanes part ways"):
        results(function.replace("call void @llvm.amdgcn.s.barrier()", ""), [3, 2])


TABLE = f"""@table = addrspace(1) constant [5 x ptr] [ptr @f, ptr @negated, ptr null, ptr @other, ptr @declared]
{SUM}
define i32 @negated(i32 %n) {{
  %r = sub i32 0, %n; ret i32 %r
}}
define float @other(float %n) {{
  ret float %n
}}
declare i32 @declared(i32)
"""
LOOK_UP = "%slot = getelementptr ptr, ptr addrspace(1) @table, i32 %x; %f = load ptr, ptr addrspace(1) %slot; "


@pytest.mark.parametrize("check", [True, False])
def test_each_lane_calls_the_function_that_it_loaded(check):
    assert results(TABLE, [0, 1, 1, 0], LOOK_UP + "%r = call i32 %f(i32 %t)", check=check) == [0, -1, -2, 6]


@pytest.mark.parametrize("slot", [2, 3])
def test_a_pointer_to_no_function_of_that_type_is_a_fault(slot):
    assert kinds(TABLE, [0, slot], LOOK_UP + "%r = call i32 %f(i32 %t)") == {"out-of-bounds"}


def test_a_declared_function_is_refused_once_it_is_called():
    with pytest.raises(simgpu.InputError, match="@declared, which is only declared"):
        results(TABLE, [4], LOOK_UP + "%r = call i32 %f(i32 %t)")


def test_recursion_through_a_pointer():
    function = recursive("%a = call i32 %g(i32 %m, ptr %g); %r = mul i32 %a, %n", base="1", parameters="i32 %n, ptr %g")
    assert results(function, [5, 0, 3], "%r = call i32 @f(i32 %x, ptr @f)") == [120, 1, 6]


def test_the_func_dialect_recurses_from_a_loop_and_through_a_value():
    text = """func.func @f(%n: index) -> index {
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %cell = memref.alloca() : memref<index, #gpu.address_space<private>>
      memref.store %n, %cell[] : memref<index, #gpu.address_space<private>>
      %self = func.constant @f : (index) -> index
      %sum = scf.for %i = %c0 to %n step %c1 iter_args(%s = %c1) -> index {
        %v = func.call_indirect %self(%i) : (index) -> index
        %u = arith.addi %s, %v : index
        scf.yield %u : index
      }
      %own = memref.load %cell[] : memref<index, #gpu.address_space<private>>
      %r = arith.addi %sum, %own : index
      return %r : index
    }"""

    def model(n):
        return 1 + n + sum(map(model, range(n)))

    assert simgpu.parse(text, target="gfx942").launch(5).results[0].item() == model(5)
