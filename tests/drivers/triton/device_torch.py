"""torch's device, against the host. This file runs under `simgpu exec`."""

import copy
import io
import pickle
from multiprocessing.reduction import ForkingPickler

import pytest
import torch
from torch import nn

from simgpu import InputError


def test_a_tensor_is_on_the_device_to_all_of_torch():
    x = torch.ones(2, 3, device="cuda")
    assert x.is_cuda and x.device == torch.device("cuda", 0) and x.T[1:].device.type == "cuda"
    assert torch.accelerator.current_accelerator().type == "cuda" and torch.version.hip
    assert "device='cuda:0'" in repr(x) and not x.cpu().is_cuda
    with torch.device("cuda"):
        assert nn.Linear(2, 2).weight.is_cuda and torch.tensor([1]).is_cuda


def test_mistakes_with_devices_fail_as_on_a_gpu():
    x = torch.ones(3, device="cuda")
    assert (x + torch.tensor(2.0))[torch.tensor([0, 2])].tolist() == [3, 3]
    with pytest.raises(RuntimeError, match="same device"):
        x + torch.ones(3)
    with pytest.raises(TypeError, match="to host memory first"):
        x.numpy()
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        x.to("cuda:1")


def test_transfers_copy():
    host = torch.zeros(4)
    copies = [host.cuda(), host.to("cuda"), host.pin_memory().to("cuda", non_blocking=True)]
    copies += [copies[0].cpu(), copies[0].to("cpu", non_blocking=True)]
    for number, each in enumerate(copies, 1):
        each += number
    assert [each[0].item() for each in (host, *copies)] == [0, 1, 2, 3, 4, 5]
    assert copies[0].cuda() is copies[0]
    assert torch.empty(2, pin_memory=True).is_pinned() and not host.is_pinned()


def test_views_share_bytes_even_after_their_storage_grows():
    x = torch.arange(4.0, device="cuda")
    view = x[1:3]
    x.resize_(100_000)[1] = 7
    assert view.tolist() == [7, 2]
    assert torch.abs(-view, out=torch.empty(0, device="cuda")).tolist() == [7, 2]


def test_tensors_are_copied_saved_and_loaded():
    x, file = torch.arange(6, device="cuda").view(2, 3).T, io.BytesIO()
    torch.save(x, file)
    for other in (copy.deepcopy(x), pickle.loads(pickle.dumps(x)), torch.load(io.BytesIO(file.getvalue()))):
        assert other.is_cuda and other.data_ptr() != x.data_ptr() and torch.equal(other, x)
    torch.from_dlpack(torch.utils.dlpack.to_dlpack(x[1:])).zero_()
    assert x.sum() == 3


@pytest.mark.parametrize("recurrent", [nn.LSTM, nn.GRU])
def test_a_backward_pass_gives_the_hosts_gradients(recurrent):
    host = nn.Sequential(nn.Conv1d(4, 4, 3, groups=4), nn.BatchNorm1d(4), nn.GELU(), recurrent(6, 5))
    device, x = copy.deepcopy(host).cuda(), torch.randn(2, 4, 8)
    host(x)[0].square().sum().backward()
    device(x.cuda())[0].square().sum().backward()
    for expected, got in zip(host.parameters(), device.parameters()):
        torch.testing.assert_close(got.grad, expected.grad.cuda())


def test_operators_that_take_unusual_paths():
    def results(x, labels):
        x = x.clone().requires_grad_()
        picked = x.take_along_dim(labels[:, None], 2)
        loss = nn.functional.ctc_loss(x.log_softmax(2), labels[:1, :2], [4], [2]) + x.sgn().sum() + picked.sum()
        return [each.cpu() for each in (loss, *torch.autograd.grad(loss, x))]

    x, labels = torch.randn(4, 1, 3), torch.tensor([[1, 2]] * 4)
    torch.testing.assert_close(results(x.cuda(), labels.cuda()), results(x, labels))


def test_operators_for_which_a_gpu_has_libraries():
    def results(x):
        x = x.clone().requires_grad_()
        y = nn.functional.scaled_dot_product_attention(x, x, nn.functional.rms_norm(x, [8]), is_causal=True)
        (torch.linalg.inv(y + 4 * torch.eye(8, device=x.device)).sum() + torch.fft.rfft(y).abs().sum()).backward()
        return y.cpu(), x.grad.cpu()

    x = torch.randn(1, 2, 8, 8, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(results(x.cuda()), results(x), atol=1e-4, rtol=1e-4)


def test_products_of_halves_add_up_in_single_precision():
    row, total = torch.tensor([[2048, 1, 1, 1]], device="cuda").half(), torch.ones(1, 1, device="cuda")
    assert torch.mm(row, torch.ones_like(row).T, out=torch.empty(0, device="cuda").half()).item() == 2052
    assert torch.addmm(total, row, torch.ones_like(row).T, torch.float32, beta=2, out=total).item() == 2053


@pytest.mark.parametrize(
    ("module", "x"),
    [
        (nn.LayerNorm(4), torch.ones(600, 4)),
        (nn.GroupNorm(1, 4), torch.ones(600, 4)),
        (nn.Conv1d(1, 4, 1), torch.ones(600, 1, 1)),
        (nn.Embedding(1, 4), torch.zeros(600, dtype=torch.long)),
    ],
    ids=["layer norm", "group norm", "convolution", "embedding"],
)
def test_gradients_of_halves_add_up_in_single_precision(module, x):
    module.to("cuda", torch.bfloat16)(x.cuda().bfloat16() if x.is_floating_point() else x.cuda()).sum().backward()
    assert [*module.parameters()][-1].grad.flatten().tolist() == [600] * 4  # a sum of bfloat16s sticks at 256


def test_a_softmax_of_halves_is_rounded_once():
    x = torch.linspace(-2, 2, 3000).bfloat16()
    assert torch.equal(x.cuda().log_softmax(0).cpu(), x.double().log_softmax(0).bfloat16())


def test_a_number_is_not_rounded_before_it_is_added_to_halves():
    x, number = torch.ones(2, device="cuda").bfloat16(), 1 + 2**-10
    for each in (number - x, -(x - number), (-x).add_(number), torch.add(-x, x, alpha=number)):
        assert each.dtype == x.dtype and each.tolist() == [2**-10] * 2


def test_the_gradient_of_a_long_softmax_is_accurate():
    x = torch.zeros(2**15, device="cuda", requires_grad=True)
    gradient = torch.full_like(x, 0.1)
    x.log_softmax(0).backward(gradient)
    assert x.grad.abs().max() < 1e-7  # a running sum in single precision leaves 4e-6


def test_autocast_follows_the_gpus_rules():
    x = torch.ones(4, 4, device="cuda", requires_grad=True)
    with torch.autocast("cuda"):
        product = x @ x
        assert product.dtype == torch.float16 and product.softmax(0).dtype == torch.float32
        assert (x.cpu() @ x.cpu()).dtype == torch.float32
        product.softmax(0).sum().backward()
    with torch.autocast("cpu"):
        assert (x @ x).dtype == torch.float32
    assert x.grad.dtype == torch.float32


def test_the_device_has_random_states_of_its_own():
    def draw(**options):
        return torch.rand(3, device="cuda", **options).tolist(), torch.dropout(
            torch.ones(64).cuda(), 0.5, True
        ).tolist()

    torch.manual_seed(1)
    host, state, first = torch.get_rng_state(), torch.cuda.get_rng_state(), draw()
    assert draw() != first and torch.equal(torch.get_rng_state(), host)
    torch.cuda.set_rng_state(state)
    assert draw() == first
    generator = torch.Generator("cuda").manual_seed(1)
    assert generator.device.type == "cuda" and draw(generator=generator)[0] == first[0]
    assert isinstance(torch.Generator(), torch.Generator) and torch.Generator().device.type == "cpu"
    with pytest.raises(RuntimeError, match="generator"):
        draw(generator=torch.Generator())
    assert torch.rand(3).tolist() != first[0]  # or inputs that a test makes on the two devices would be equal
    assert generator.get_state().view(torch.long).tolist() == [1, generator.get_offset()]  # libraries read it so
    assert draw(generator=copy.deepcopy(generator))[0] == draw(generator=generator)[0] != first[0]


def test_calls_that_only_a_gpu_takes():
    assert torch.histc(torch.tensor([1, 2, 2], device="cuda"), 4, 0, 3).tolist() == [0, 1, 2, 0]
    with torch.cuda.profiler.profile():
        assert nn.DataParallel(nn.ReLU())(torch.ones(2)).is_cuda


def test_streams_and_events():
    side, start, end = torch.cuda.Stream(), torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    start.record()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        assert torch.cuda.current_stream() == side
        torch.ones(1, device="cuda").record_stream(side)
    assert torch.cuda.current_stream() == torch.cuda.default_stream() != side
    with pytest.raises(ValueError, match="recorded"):
        start.elapsed_time(end)
    side.record_event(end).synchronize()
    assert end.query() and start.elapsed_time(end) > 0


def test_memory_is_counted():
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    torch.empty(1 << 20, dtype=torch.uint8, device="cuda")
    assert (torch.cuda.memory_allocated(), torch.cuda.max_memory_allocated()) == (before, before + (1 << 20))


def test_fails_on_what_is_not_modelled():
    with pytest.raises(InputError, match="graphs are not modelled"):
        torch.cuda.CUDAGraph()
    with pytest.raises(InputError, match="that processes share"):
        ForkingPickler.dumps(torch.ones(1, device="cuda"))
    with pytest.raises(InputError, match="profiles of the device"), torch.autograd.profiler.profile(use_device="cuda"):
        pass
    with pytest.raises(InputError, match=r"_fused_dropout.* is not modelled"):
        torch._fused_dropout(torch.ones(1, device="cuda"), 0.5)
