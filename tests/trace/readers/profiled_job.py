"""Profiles Gloo collectives on three ranks, of which the last is slow. Usage: profiled_job.py FOLDER"""
import sys
import time

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
rank = dist.get_rank()
pair = dist.new_group([0, 1])
with torch.profiler.profile(record_shapes=True) as profiler:
    for step in range(30):
        time.sleep(0.15 if rank == 2 else 0.01)
        dist.all_reduce(torch.ones(1000))
        dist.broadcast(torch.ones(10, dtype=torch.int64), 1)
        if rank < 2:
            dist.all_reduce(torch.ones(33), group=pair)
profiler.export_chrome_trace(f"{sys.argv[1]}/{rank}.json.gz")
dist.destroy_process_group()
