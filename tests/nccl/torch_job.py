"""One rank of what examples/ddp.py leaves out: factors, windows, graphs and an abort."""

import os
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist

rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
device = torch.device("cuda", 0)
torch.cuda.set_device(device)
dist.init_process_group("nccl", sys.argv[-1], world_size=ranks, rank=rank, device_id=device)
backend = dist.group.WORLD._get_backend(device)
rank_sum = ranks * (ranks + 1) // 2

for factor in rank + 1.0, torch.tensor([rank + 1.0], device=device):
    data = torch.ones(1000, device=device)
    dist.all_reduce(data, dist._make_nccl_premul_sum(factor))
    assert data.eq(rank_sum).all(), data

try:
    pool = torch.cuda.MemPool(backend.mem_allocator)
except RuntimeError:  # PyTorch offers ncclMemAlloc only where the GPU has multicast
    pool = torch.cuda.MemPool()
with torch.cuda.use_mem_pool(pool):
    data = torch.full((4 << 20,), rank + 1.0, device=device)
backend.register_mem_pool(pool, symm=True)
dist.all_reduce(data)
assert data.eq(rank_sum).all(), data

graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    dist.all_reduce(data)
for turn in 1, 2:
    graph.replay()
    assert data.eq(rank_sum * ranks**turn).all(), data
del graph

# Rank 0 is left in a call that the others never make, and its window is still registered.
aborted = Path(sys.argv[-1].removeprefix("file://") + ".aborted")
dist.barrier()
if rank == 0:
    work = dist.all_reduce(data, async_op=True)
    time.sleep(0.2)
    assert not work.is_completed()
    dist.distributed_c10d._abort_process_group()
    torch.cuda.synchronize()
    aborted.touch()
else:
    deadline = time.monotonic() + 60
    while not aborted.exists():
        assert time.monotonic() < deadline, "rank 0 is still in its abort"
        time.sleep(0.05)
    dist.distributed_c10d._abort_process_group()
print(f"all is right on {ranks} ranks")
