"""Arguments that share memory, though the kernel promises that they do not."""

import numpy as np
import pytest

import simgpu

LOAD = "%x = load i32, ptr addrspace(1) %from"
STORE = "store i32 %y, ptr addrspace(1) %to"
IN_PLACE = f"{LOAD}\n%y = mul i32 %x, 3\n{STORE}"
READ_BACK = f"%y = add i32 %id, 1\n{STORE}\n{LOAD}\nstore i32 %x, ptr addrspace(1) %aside"
SWAP = f"{LOAD}\n%y = add i32 %id, 1\n{STORE}\nstore i32 %x, ptr addrspace(1) %aside"


def notes(body, first, second, promises=("noalias", "noalias"), metadata=""):
    text = f"""define amdgpu_kernel void @k(ptr addrspace(1) {promises[0]} %a, ptr addrspace(1) {promises[1]} %b,
        ptr addrspace(1) %c) {{
      %id = call i32 @llvm.amdgcn.workitem.id.x()
      %from = getelementptr i32, ptr addrspace(1) %a, i32 %id
      %to = getelementptr i32, ptr addrspace(1) %b, i32 %id
      %aside = getelementptr i32, ptr addrspace(1) %c, i32 %id
      {body}
      ret void
    }}\n{metadata}"""
    run = simgpu.parse(text, target="gfx942").launch(first, second, np.zeros(32, np.int32), block=32)
    return [(note.line, note.message) for note in run.notes if note.kind == "aliasing"]


@pytest.mark.parametrize("promises", [("noalias", "noalias"), ("noalias", ""), ("", "noalias"), ("", "")])
def test_a_load_that_may_pass_a_store_is_noted(promises):
    data, culprit = np.arange(32, dtype=np.int32), "arg0" if promises[0] else "arg1"
    message = f"it reads arg0[0], which line 8 writes through arg1, though {culprit} is `noalias`"
    assert notes(READ_BACK, data, data, promises) == [(9, message)] * any(promises)


def test_a_store_that_does_not_wait_for_the_load_is_noted():
    data = np.arange(32, dtype=np.int32)
    assert [line for line, _ in notes(SWAP, data, data)] == [9]


@pytest.mark.parametrize(("shift", "lines"), [(0, []), (1, [9]), (31, [9]), (32, [])])
def test_a_lane_may_update_its_own_element_in_place(shift, lines):
    data = np.arange(64, dtype=np.int32)
    assert [line for line, _ in notes(IN_PLACE, data[shift:], data)] == lines


def test_memory_that_is_only_read_may_be_shared():
    data = np.arange(32, dtype=np.int32)
    body = f"{LOAD}\n%y = load i32, ptr addrspace(1) %to\n%z = add i32 %x, %y\nstore i32 %z, ptr addrspace(1) %aside"
    assert notes(body, data, data) == []


SCOPES = """!0 = distinct !{!0, !"f"}
!1 = distinct !{!1, !0, !"f: from"}
!2 = distinct !{!2, !0, !"f: to"}
!3 = !{!1}
!4 = !{!2}
!5 = !{!1, !2}"""
DECLARE = "\n".join(f"call void @llvm.experimental.noalias.scope.decl(metadata !{node})" for node in (3, 4))


def scoped(body, load="!alias.scope !3, !noalias !4", store="!alias.scope !4, !noalias !3"):
    return body.replace(LOAD, f"{LOAD}, {load}").replace(STORE, f"{STORE}, {store}")


def scoped_notes(body, first, second):
    return notes(body, first, second, ("", ""), SCOPES)


@pytest.mark.parametrize(
    ("body", "lines"),
    [
        (scoped(READ_BACK), [9]),
        (scoped(f"{DECLARE}\n{READ_BACK}"), [11]),
        (scoped(SWAP), [9]),
        (scoped(READ_BACK, "!noalias !4", "!alias.scope !4"), [9]),
        (scoped(READ_BACK, "!noalias !4", "!alias.scope !5"), []),  # the store may also be based on `from`
        (scoped(READ_BACK, "!alias.scope !3", "!alias.scope !4"), []),
        (scoped(IN_PLACE), []),
        (scoped(READ_BACK.replace(LOAD, f"call void @llvm.amdgcn.s.barrier()\n{LOAD}")), []),
    ],
)
def test_accesses_that_scopes_keep_apart_are_noted_if_they_meet(body, lines):
    data = np.arange(64, dtype=np.int32)
    assert [line for line, _ in scoped_notes(body, data, data)] == lines
    assert scoped_notes(body, data, data[32:]) == scoped_notes(body, data, data.copy()) == []


@pytest.mark.parametrize(("outside", "inside", "count"), [(DECLARE, "", 1), ("", DECLARE, 0), ("", "", 0)])
def test_a_scope_that_is_declared_in_a_loop_lasts_for_one_trip(outside, inside, count):
    """Each trip reads what the one before wrote."""
    body = f"""br label %start
    start:
      {outside}
      br label %loop
    loop:
      %i = phi i32 [0, %start], [%next, %loop]
      {inside}
      %row = mul i32 %i, 32
      %old = getelementptr i32, ptr addrspace(1) %from, i32 %row
      %new = getelementptr i32, ptr addrspace(1) %to, i32 %row
      %x = load i32, ptr addrspace(1) %old, !alias.scope !3, !noalias !4
      store i32 %x, ptr addrspace(1) %new, !alias.scope !4, !noalias !3
      %next = add i32 %i, 1
      %more = icmp ult i32 %next, 3
      br i1 %more, label %loop, label %end
    end:"""
    data = np.arange(128, dtype=np.int32)
    assert len(scoped_notes(body, data, data[32:])) == count


def test_scopes_in_mlir():
    text = """#f = #llvm.alias_scope_domain<id = distinct[0]<>>
    #to = #llvm.alias_scope<id = distinct[1]<>, domain = #f>
    llvm.func @k(%a: !llvm.ptr<1>, %b: !llvm.ptr<1>, %c: !llvm.ptr<1>) attributes {rocdl.kernel} {
      llvm.intr.experimental.noalias.scope.decl #to
      %one = llvm.mlir.constant(1 : i32) : i32
      llvm.store %one, %b {alias_scopes = [#to]} : i32, !llvm.ptr<1>
      %x = llvm.load %a {noalias_scopes = [#to]} : !llvm.ptr<1> -> i32
      llvm.store %x, %c : i32, !llvm.ptr<1>
      llvm.return\n}"""
    data = np.zeros(1, np.int32)
    (note,) = simgpu.parse(text, target="gfx942").launch(data, data, data.copy(), block=1).notes
    assert (note.line, note.message) == (
        7,
        "it reads arg0[0], which line 6 writes, though `!noalias` says that they never meet",
    )
