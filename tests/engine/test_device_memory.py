"""Addresses are the host's, and a pointer still belongs to the buffer that it came from."""

import numpy as np
import pytest

import simgpu
from tests.llvm.support import kernel_text, launch

P = "ptr addrspace(1)"
STORE = f"store {P} %data, {P} %table"
FOLLOW = f"""%p = load {P}, {P} %table
    %at = getelementptr i32, {P} %p, i32 %i
    %x = load i32, {P} %at
    store i32 %x, {P} %out"""


def addresses(*arrays):
    return np.array([each.ctypes.data for each in arrays], np.uint64)


def follow(table, i=0, **options):
    launch(f"{P} %out, {P} %table, i32 %i", FOLLOW, out := np.zeros(1, np.int32), table, i, **options)
    return out[0]


def finding(run, *arguments, **options):
    with pytest.raises(simgpu.KernelFault) as fault:
        run(*arguments, **options)
    (only,) = fault.value.findings
    assert only.kind == "out-of-bounds"
    return only


def halves():
    whole = np.arange(16, dtype=np.int32)
    return whole, whole[:8], whole[8:]


@pytest.mark.parametrize("check", [True, False])
def test_a_stored_pointer_leads_the_next_kernel_to_its_buffer(check):
    data, other, table = np.int32([11, 12]), np.int32([21, 22]), np.zeros(1, np.uint64)
    launch(f"{P} %data, {P} %table", STORE, data, table, check=check)
    assert table[0] == data.ctypes.data
    assert follow(table, 1, reachable=[other, data], check=check) == 12
    out = np.zeros(1, np.int32)
    launch(f"{P} %other, {P} %table, {P} %out, {P} %data, i32 %i", FOLLOW, other, table, out, data, 0, check=check)
    assert out[0] == 11


@pytest.mark.parametrize("check", [True, False])
def test_an_address_in_no_known_buffer_is_a_finding_and_is_not_touched(check):
    secret, out = np.int32([7]), np.int32([-1])
    body = f"%p = load {P}, {P} %table\n%x = load i32, {P} %p\nstore i32 %x, {P} %out\nstore i32 0, {P} %p"
    body += f"\n%old = atomicrmw add {P} %p, i32 1 monotonic"
    with pytest.raises(simgpu.KernelFault) as fault:
        launch(f"{P} %table, {P} %out", body, addresses(secret), out, check=check)
    assert [each.line for each in fault.value.findings] == [4, 6, 7]
    assert all(
        f"{secret.ctypes.data:#x}, which lies in no known buffer" in each.message for each in fault.value.findings
    )
    assert (secret[0], out[0]) == (7, 0)


@pytest.mark.parametrize("address", [0, 8, 2**47, 2**63, 2**64 - 1])
def test_any_number_is_safe_as_an_address(address):
    assert finding(follow, np.array([address], np.uint64)).line == 5


def test_lanes_follow_pointers_to_different_buffers():
    arrays = [np.full(3, n, np.int32) for n in range(70)]
    body = f"""%own = getelementptr {P}, {P} %table, i32 %tid
        %p = load {P}, {P} %own
        %at = getelementptr i32, {P} %p, i32 2
        store i32 -1, {P} %at"""
    launch(f"{P} %table", body, addresses(*arrays), block=70, reachable=arrays[::-1])
    assert [each.tolist() for each in arrays] == [[n, n, -1] for n in range(70)]


def test_a_loaded_pointer_does_not_run_into_its_neighbour():
    _, low, high = halves()
    assert follow(addresses(low), 7, reachable=[low, high]) == 7
    assert "reachable0[8]" in finding(follow, addresses(low), 8, reachable=[low, high]).message
    assert "reachable1[-9]" in finding(follow, addresses(high), -9, reachable=[low, high]).message


def test_the_hosts_end_pointer_may_be_the_start_of_a_neighbour():
    _, low, high = halves()
    out, ends = np.zeros(1, np.int32), addresses(high)
    (note,) = launch(f"{P} %out, {P} %table, i32 %i", FOLLOW, out, ends, -1, reachable=[low, high]).notes
    assert out[0] == 7 and "reachable0[7]" in note.message and "may be the start of reachable1" in note.message


def test_a_loop_from_the_hosts_begin_to_its_end_is_clean():
    whole, low, high = halves()
    body = f"""%second = getelementptr i64, {P} %table, i32 1
        %begin = load {P}, {P} %table
        %end = load {P}, {P} %second
        br label %loop
        loop:
        %p = phi {P} [ %begin, %0 ], [ %next, %loop ]
        store i32 0, {P} %p
        %next = getelementptr inbounds i32, {P} %p, i32 1
        %more = icmp ne {P} %next, %end
        br i1 %more, label %loop, label %done
        done:"""
    run = launch(f"{P} %table", body, addresses(low, high), reachable=[low, high])
    assert run.notes == [] and whole.tolist() == [0] * 8 + list(range(8, 16))


def test_the_kernels_own_pointer_does_not_step_back_into_a_neighbour():
    _, low, high = halves()
    body = f"%a = ptrtoint {P} %high to i64\n%p = inttoptr i64 %a to {P}\n%q = getelementptr i32, {P} %p, i32 -1"
    assert "arg1[-1]" in finding(launch, f"{P} %low, {P} %high", f"{body}\nstore i32 0, {P} %q", low, high).message


def test_a_pointer_past_the_end_may_come_back():
    data = np.arange(32, dtype=np.int32)[:8]
    assert follow(addresses(data) + np.uint64(data.nbytes), -1, reachable=[data]) == 7


ROUTES = {
    "an integer": f"%a = ptrtoint {P} %low to i64\n%b = add i64 %a, %by\n%p = inttoptr i64 %b to {P}",
    "halves, between lanes": f"""%a = ptrtoint {P} %low to i64
        %b = add i64 %a, %by
        %v = bitcast i64 %b to <2 x i32>
        %lo = extractelement <2 x i32> %v, i32 0
        %first = call i32 @llvm.amdgcn.readfirstlane.i32(i32 %lo)
        %w = insertelement <2 x i32> %v, i32 %first, i32 0
        %c = bitcast <2 x i32> %w to i64
        %p = inttoptr i64 %c to {P}""",
    "a difference": f"""%a = ptrtoint {P} %low to i64
        %h = ptrtoint {P} %high to i64
        %d = sub i64 %a, %h
        %e = add i64 %d, %by
        %b = add i64 %h, %e
        %p = inttoptr i64 %b to {P}""",
    "rounding up": f"""%a = ptrtoint {P} %low to i64
        %b = add i64 %a, %by
        %n = sub i64 0, %b
        %pad = and i64 %n, 3
        %c = add i64 %b, %pad
        %p = inttoptr i64 %c to {P}""",
    "the stack": f"""%slot = alloca {P}, addrspace(5)
        %q = getelementptr i8, {P} %low, i64 %by
        store {P} %q, ptr addrspace(5) %slot
        %p = load {P}, ptr addrspace(5) %slot""",
    "global memory": f"""%q = getelementptr i8, {P} %low, i64 %by
        store {P} %q, {P} %table
        %p = load {P}, {P} %table""",
    "a table and an integer": f"%a = load i64, {P} %table\n%b = add i64 %a, %by\n%p = inttoptr i64 %b to {P}",
}


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("route", ROUTES)
def test_a_pointer_keeps_its_buffer_through(route, check):
    whole, low, high = halves()

    def store(by, back):
        body = f"{ROUTES[route]}\n%at = getelementptr i32, {P} %p, i32 {-back}\nstore i32 -1, {P} %at"
        launch(f"{P} %low, {P} %high, {P} %table, i64 %by", body, low, high, addresses(low), by, check=check)

    assert "arg0[9]" in finding(store, 36, 0).message
    assert whole.tolist() == list(range(16))
    store(32, 1)  # one past the end, which is also the neighbour's start
    assert whole[6:9].tolist() == [6, -1, 8]


def test_an_array_that_is_given_twice_keeps_each_arguments_rights():
    data = np.zeros(1, np.int32)
    body = f"%a = ptrtoint {P} %out to i64\n%p = inttoptr i64 %a to {P}\nstore i32 5, {P} %p"
    launch(f"{P} readonly %in, {P} %out", body, data, data)
    assert data[0] == 5


def test_a_pointer_to_a_global_is_not_taken_for_another_kernels():
    table, rest = np.zeros(1, np.uint64), "@{} = addrspace(1) constant i32 {}"
    launch(f"{P} %table", f"store {P} @first, {P} %table", table, rest=rest.format("first", 1))
    parameters, out = f"{P} %out, {P} %table, i32 %i", np.zeros(1, np.int32)
    body = f"%own = load i32, {P} @{{}}\n{FOLLOW}"
    launch(parameters, body.format("first"), out, table, 0, rest=rest.format("first", 1))
    assert out[0] == 1
    found = finding(launch, parameters, body.format("second"), out, table, 0, rest=rest.format("second", 2))
    assert "no known buffer" in found.message


class TestViews:
    BODY = f"%at = getelementptr i32, {P} %view, i32 %i\n%x = load i32, {P} %at\nstore i32 %x, {P} %out"

    def read(self, view, i, **options):
        launch(f"{P} %view, {P} %out, i32 %i", self.BODY, view, out := np.zeros(1, np.int32), i, **options)
        return out[0]

    def test_a_view_reaches_all_of_its_allocation_only_if_that_is_given(self):
        whole, _, high = halves()
        assert "arg0[-2]" in finding(self.read, high, -2).message
        assert self.read(high, -2, reachable=[whole]) == 6
        assert "reachable0[16]" in finding(self.read, high, 8, reachable=[whole]).message

    def test_a_strided_view_is_its_first_elements_address(self):
        matrix = np.arange(12, dtype=np.int32).reshape(3, 4)
        assert self.read(matrix[:, 1], 8, reachable=[matrix]) == 9
        assert self.read(matrix[::-1], -4, reachable=[matrix]) == 4
        with pytest.raises(simgpu.InputError, match="C-contiguous"):
            self.read(matrix[:, 1], 0)

    def test_a_memref_may_be_a_view(self):
        text = """func.func @f(%m: memref<?xi32>) -> (i32, index) {
          %c0 = arith.constant 0 : index
          %x = memref.load %m[%c0] : memref<?xi32>
          %n = memref.dim %m, %c0 : memref<?xi32>
          return %x, %n : i32, index
        }"""
        kernel, whole = simgpu.parse(text, target="gfx942"), np.arange(16, dtype=np.int32)
        for start in (3, 5):
            results = kernel.launch(whole[start:9], reachable=[whole]).results
            assert [each[0] for each in results] == [start, 9 - start]

    def test_views_of_one_allocation_race_with_each_other(self):
        whole = np.arange(256, dtype=np.int32)
        body = f"""%from = getelementptr i32, {P} %a, i32 %tid
            %to = getelementptr i32, {P} %b, i32 %tid
            %x = load i32, {P} %from
            store i32 %x, {P} %to"""
        kernel = simgpu.parse(kernel_text(f"{P} %a, {P} %b", body), target="gfx942")
        kernel.launch(whole[:1], whole[128:129], block=128, reachable=[whole])
        with pytest.raises(simgpu.KernelFault, match="race"):
            kernel.launch(whole[:1], whole[64:65], block=128, reachable=[whole])

    def test_torch_tensors(self):
        torch = pytest.importorskip("torch")
        whole = torch.arange(12, dtype=torch.int32).reshape(3, 4)
        assert self.read(whole[1:, 2:], -1, reachable=[whole]) == 5
        assert follow(torch.tensor([whole[2].data_ptr()]), 1, reachable=[whole]) == 9


@pytest.mark.parametrize("reachable", [np.zeros((2, 2)), 5, [5], ["text"], [np.zeros((4, 4))[:, 0]]])
def test_reachable_takes_a_list_of_arrays(reachable):
    with pytest.raises(simgpu.InputError, match="reachable"):
        follow(np.zeros(1, np.uint64), reachable=reachable)
