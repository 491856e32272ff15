"""PyTorch, where it is installed: on the CPU, and on a GPU that the ranks share."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from python.layouts import BLOCKS, OTHERS, Host, check_allreduce, check_layouts
from python.ranks import OnlyDLPack, each_of, fails

torch = pytest.importorskip("torch")

SLOW = 10**9  # GPU cycles
on_both = pytest.mark.parametrize("device", ["cpu", "cuda"])


def join(me, device="cuda"):
    if device == "cpu":
        return me.join(device=None)
    if not torch.cuda.is_available():
        pytest.skip("torch has no GPU")
    comm = me.join()  # before the first tensor
    torch.cuda.set_device(comm.device)
    return comm


@on_both
def test_tensors(device):
    @each_of(2)
    def _(me):
        with join(me, device) as comm:
            for dtype in torch.bfloat16, torch.float16, torch.float32, torch.int64, torch.uint8:
                start = torch.arange(6, device=device).to(dtype)
                values, part, whole = start + me.rank, start[:3].clone(), torch.zeros_like(start)
                comm.allreduce(values[2:])
                comm.scatter(values, part, root=1)
                comm.gather(part, whole)
                assert me.rank or whole.tolist() == [1, 2, 5, 7, 9, 11]
            parameter = torch.nn.Parameter(torch.full((3,), 1.5, device=device))
            comm.allreduce(parameter)
            other = torch.ones(3, dtype=torch.bfloat16, device=device)
            comm.allreduce(OnlyDLPack(other))
            assert (parameter.tolist(), other.tolist()) == ([3] * 3, [2] * 3)
            comm.sync()
            square = torch.ones(2, 2, device=device)
            for reason, bad in {
                "send has elements that may share memory": square[0].expand(2, 2),
                "send cannot be read": square.to_sparse(),
                "is on the device meta": square.to("meta"),
            }.items():
                with fails("REFUSED", reason):
                    comm.allreduce(bad)
                if bad.is_cuda:
                    with fails("REFUSED", "refused it"):
                        comm.sync()


@on_both
def test_uneven_parts_and_strided_tensors(device):
    class Torch(Host):
        @staticmethod
        def put(values):
            tensor = torch.tensor(values, device=device)
            if tensor.is_cuda:
                torch.cuda.synchronize()
            return tensor

        @staticmethod
        def get(tensor):
            return tensor.cpu().numpy()

    @each_of(2)
    def _(me):
        with join(me, device) as comm:
            for stream in [None] if device == "cpu" else [None, torch.cuda.Stream()]:
                check_layouts(comm, {**BLOCKS, **OTHERS}, Torch, stream=stream)
                check_allreduce(comm, {**BLOCKS, **OTHERS}, Torch, stream=stream)
            parameter = torch.nn.Parameter(torch.ones(2, 3, device=device))
            with torch.inference_mode():
                frozen = torch.ones(2, 3, device=device)
            for tensor in parameter, frozen:
                comm.allreduce(tensor.T)
                assert tensor.tolist() == [[2] * 3] * 2


def test_temporaries_follow_the_calls_stream_and_survive_a_refusal():
    @each_of(2)
    def _(me):
        with join(me) as comm:
            values, side = torch.zeros(4, 6, device="cuda"), torch.cuda.Stream()
            # The first round loads the kernels, which waits for the whole GPU.
            for step in 1, 2:
                torch.cuda.synchronize()
                with torch.cuda.stream(side):
                    torch.cuda._sleep(SLOW)
                    values.fill_(step + me.rank)
                comm.allreduce(values.T, stream=side)
                side.synchronize()
                assert (values == 2 * step + 1).all()
            with fails("REFUSED", "rank 1 ", "not today"):
                if me.rank == 1:
                    comm.refuse("not today")
                comm.scatter(torch.ones(48, device="cuda"), values.T)
                comm.sync()
            assert (values == 5).all()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                comm.allreduce(values.T)
            for step in range(3):
                values.fill_(step + me.rank)
                graph.replay()
                assert (values == 2 * step + 1).all()


@on_both
def test_process_groups_under_torchrun(device):
    if device == "cuda":
        each_of(1)(lambda me: torch.cuda.is_available() or pytest.skip("torch has no GPU"))
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=3"]
    place = ["--master-addr=127.0.0.1", f"--master-port={port}"]
    result = subprocess.run(
        [*torchrun, *place, Path(__file__).with_name("torch_job.py"), device],
        env=dict(os.environ, GLOO_SOCKET_IFNAME="lo", COLLFORGE_IFNAME="lo"),
        capture_output=True,
        text=True,
        timeout=280,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    assert sorted(line for line in result.stdout.splitlines() if "/3:" in line) == [
        f"0/3:{device}:6 0/2:{device}:4 0/3:{device}:6",
        f"1/3:{device}:6 this process is not a member of the process group 1/3:{device}:6",
        f"2/3:{device}:6 1/2:{device}:4 2/3:{device}:6",
    ]


def test_the_current_stream_orders_a_call():
    @each_of(2)
    def _(me):
        with join(me) as comm:
            values, side = torch.zeros(1000, device="cuda"), torch.cuda.Stream()
            # The first round loads the kernels, which waits for the whole GPU.
            for step in 1, 2:
                torch.cuda.synchronize()
                with torch.cuda.stream(side):
                    torch.cuda._sleep(SLOW)
                    values.fill_(step + me.rank)
                    comm.allreduce(values)
                    assert values.tolist() == [2 * step + 1] * 1000


def test_a_tensor_outlives_its_call_on_another_stream():
    @each_of(2)
    def _(me):
        with join(me) as comm:
            send, recv = torch.ones(1000, device="cuda"), torch.zeros(1000, device="cuda")
            side = torch.cuda.Stream()
            torch.cuda.synchronize()
            with torch.cuda.stream(side):
                torch.cuda._sleep(SLOW)
            comm.allreduce(send, recv, stream=side)
            del send
            # The allocator would hand out the same memory.
            torch.full((1000,), 50.0, device="cuda")
            comm.sync()
            assert recv.tolist() == [2] * 1000


def test_graphs_and_registered_tensors():
    @each_of(2)
    def _(me):
        with join(me) as comm:
            send = torch.zeros(1 << 20, dtype=torch.bfloat16, device="cuda")
            graph = torch.cuda.CUDAGraph()
            torch.neg(send)
            with torch.cuda.graph(graph):
                recv = torch.neg(send)
                comm.allreduce(recv)
            for step in range(3):
                send.fill_(step + me.rank)
                graph.replay()
                assert (recv == -(2 * step + 1)).all()
            with comm.register(send) as region:
                comm.allreduce(send)
                assert region.shared and (send == 5).all()


def test_the_example_op_from_its_wheel():
    pytest.importorskip("collforge_allreduce_rmsnorm_cu13")

    @each_of(2)
    def _(me):
        with join(me) as comm:
            torch.manual_seed(1)
            sends = torch.randn(2, 7, 512, device="cuda").bfloat16()
            weight = torch.randn(512, device="cuda").bfloat16()
            recv = torch.empty_like(sends[0])
            comm.call("allreduce_rmsnorm", sends[me.rank], recv, weight, 7, 512, epsilon=0.25)
            comm.sync()
            total = sends.float().sum(0)
            expected = total * (total.square().mean(1, keepdim=True) + 0.25).rsqrt() * weight
            torch.testing.assert_close(recv.float(), expected, rtol=0.02, atol=0.01)
            with fails("REFUSED", "the width must be a multiple of 8"):
                comm.call("allreduce_rmsnorm", sends[me.rank], recv, weight, 7, 9, 0.25)
            with fails("REFUSED", "refused it"):
                comm.sync()


@on_both
def test_8_bit_floats_factors_and_the_other_calls(device):
    @each_of(2)
    def _(me):
        with join(me, device) as comm:
            for dtype in torch.float8_e4m3fn, torch.float8_e5m2, torch.bfloat16:
                values = torch.tensor([0.25, -1, 2, 4], device=device).to(dtype)
                factor = torch.tensor(1.0 + me.rank, device=device).to(dtype)
                part, whole, other = (torch.zeros_like(values[:n]) for n in (2, 4, 2))
                comm.reduce_scatter(values, part, factor=factor)
                comm.allgather(part, whole)
                assert whole.float().tolist() == [0.75, -3, 6, 12]
                comm.sendrecv([(part, 1 - me.rank)], [(other, 1 - me.rank)])
                comm.reduce(other, root=1, factor=2 * me.rank)
                comm.broadcast(other, root=1)
                assert other.float().tolist() == [1.5, -6]
            with comm.split(0, -me.rank) as turned:
                turned.broadcast(factor)
                assert (turned.device, factor.item()) == (comm.device, 2)
