"""usage: torchrun --nproc-per-node 3 torch_job.py cpu|cuda"""

import sys

import collforge
import torch
import torch.distributed as dist

device = sys.argv[1]
options = {"device": None} if device == "cpu" else {}
dist.init_process_group("gloo")
rank = dist.get_rank()


def total(comm):
    where = "cpu" if device == "cpu" else comm.device
    values = torch.full((5,), rank + 1, dtype=torch.bfloat16, device=where)
    comm.allreduce(values)
    comm.sync()
    return f"{comm.rank}/{comm.size}:{values.device.type}:{values[-1].item():g}"


with collforge.Comm.from_torch(**options) as comm:
    results = [total(comm)]
group = dist.new_group([0, 2])
try:
    with collforge.Comm.from_torch(group, **options) as comm:
        results.append(total(comm))
except collforge.Error as error:
    results.append(str(error))
with collforge.Comm.from_env(**options) as comm:
    results.append(total(comm))
print(" ".join(results) + "\n", end="")
dist.barrier()
dist.destroy_process_group()
