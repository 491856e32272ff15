"""A plain PyTorch program on backend="nccl", which checks its own results.

    LD_PRELOAD=/opt/collforge/default/lib/libcollforge-nccl.so torchrun --nproc-per-node 4 ddp.py

It runs each collective, also in a smaller group, and then trains a model with
DistributedDataParallel beside the same training in one process. Ranks may share a GPU.
"""

from __future__ import annotations

import argparse
import os

import torch
import torch.distributed as dist
from torch import nn

SIZES = [5, 300_000]
DTYPES = [torch.float32, torch.bfloat16, torch.int64]
STEPS = 20
BATCH_PER_RANK = 16


def check(what: str, got: torch.Tensor, wanted: torch.Tensor) -> None:
    if not torch.equal(got, wanted.to(got.dtype)):
        raise SystemExit(f"rank {dist.get_rank()}: {what} gave {got}, not {wanted}")


def inputs(members: list[int], size: int, dtype: torch.dtype) -> torch.Tensor:
    """What each member has for each other. Their sums are exact in any type."""
    ranks = torch.tensor(members, device="cuda")
    values = 3 * ranks[:, None, None] + 5 * ranks[:, None] + torch.arange(size, device="cuda")
    return (values % 7).to(dtype)


def check_reductions(group: dist.ProcessGroup, everyone: torch.Tensor, root: int) -> None:
    me = dist.get_rank(group)
    total = everyone.sum(0)

    for op, wanted in (dist.ReduceOp.SUM, total), (dist.ReduceOp.MAX, everyone.amax(0)):
        data = everyone[me].clone()
        dist.all_reduce(data, op, group)
        check("all_reduce", data, wanted)

    data = everyone[me].clone()
    dist.reduce(data, root, group=group)
    check("reduce", data, total if dist.get_rank() == root else everyone[me])

    part = torch.empty_like(everyone[me, me])
    dist.reduce_scatter_tensor(part, everyone[me].flatten(), group=group)
    check("reduce_scatter", part, total[me])


def check_copies(group: dist.ProcessGroup, everyone: torch.Tensor, root: int) -> None:
    me, source = dist.get_rank(group), dist.get_group_rank(group, root)
    mine = everyone[me]

    data = mine.clone()
    dist.broadcast(data, root, group)
    check("broadcast", data, everyone[source])

    parts = torch.empty_like(mine)
    dist.all_gather_into_tensor(parts.view(-1), mine[0], group)
    check("all_gather", parts, everyone[:, 0])

    dist.all_to_all_single(parts, mine, group=group)
    check("all_to_all", parts, everyone[:, me])

    part = torch.empty_like(mine[0])
    dist.scatter(part, list(mine) if me == source else None, root, group)
    check("scatter", part, everyone[source, me])

    dist.gather(mine[0], list(parts) if me == source else None, root, group)
    if me == source:
        check("gather", parts, everyone[:, 0])


def check_transfers(everyone: torch.Tensor) -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    after, before = (rank + 1) % ranks, (rank - 1) % ranks
    data = torch.empty_like(everyone[rank])

    ring = [dist.P2POp(dist.isend, everyone[rank], after), dist.P2POp(dist.irecv, data, before)]
    for work in dist.batch_isend_irecv(ring):
        work.wait()
    check("batch_isend_irecv", data, everyone[before])

    if rank == 0 and ranks > 1:
        dist.recv(data, 1)
        check("recv", data, everyone[1])
    elif rank == 1:
        dist.send(everyone[1], 0)


def check_collectives() -> None:
    world = list(range(dist.get_world_size()))
    odd = world[1::2] or world
    for group, members in (dist.group.WORLD, world), (dist.new_group(odd), odd):
        if dist.get_rank() not in members:
            continue
        for size in SIZES:
            for dtype in DTYPES:
                check_reductions(group, inputs(members, size, dtype), members[-1])
                check_copies(group, inputs(members, size, dtype), members[-1])
        dist.barrier(group)
    for size in SIZES:
        check_transfers(inputs(world, size, torch.float32))
    dist.barrier()


def train(model: nn.Module, features: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    optimizer = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.5)
    losses = []
    for batch, wanted in zip(features, targets):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(batch), wanted)
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
    return torch.stack(losses)


def new_model(seed: int) -> nn.Module:
    torch.manual_seed(seed)
    layers = [nn.Linear(32, 512), nn.Tanh(), nn.Linear(512, 512), nn.Tanh(), nn.Linear(512, 1)]
    return nn.Sequential(*layers).cuda()


def check_training() -> None:
    rank, ranks = dist.get_rank(), dist.get_world_size()
    torch.manual_seed(0)
    features = torch.randn(STEPS, ranks * BATCH_PER_RANK, 32).cuda()
    targets = features[..., :4].sum(-1, keepdim=True)
    alone = train(new_model(0), features, targets)

    # Each rank starts from other weights, which DistributedDataParallel replaces with rank 0's.
    model = nn.parallel.DistributedDataParallel(new_model(rank), bucket_cap_mb=0.5)
    together = train(model, features[:, rank::ranks], targets[:, rank::ranks])
    dist.all_reduce(together, dist.ReduceOp.AVG)
    torch.testing.assert_close(together, alone, rtol=1e-3, atol=0)
    if rank == 0:
        for step in 0, STEPS - 1:
            print(f"step {step}: loss {together[step]:.6f}, in one process {alone[step]:.6f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--init", default="env://", help="where the ranks meet")
    parser.add_argument("--eager", action="store_true", help="join at once, and split new groups")
    options = parser.parse_args()

    if "LOCAL_RANK" not in os.environ:
        parser.error("LOCAL_RANK is not set: start this with torchrun")
    if not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU: run a CUDA build of it on a node that has one")
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    device = torch.device("cuda", int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl",
        options.init,
        world_size=ranks,
        rank=rank,
        device_id=device if options.eager else None,
    )
    check_collectives()
    check_training()
    dist.destroy_process_group()
    if rank == 0:
        print(f"all is right on {ranks} ranks")


if __name__ == "__main__":
    main()
