"""Runs four-rank Gloo jobs with planted faults, and leaves each one's dumps or profiles in FOLDER/CASE.

The ranks are forked, so that PyTorch is loaded only once.
Usage: gloo_job.py FOLDER
"""
import datetime
import os
import pathlib
import sys
import time

import torch
import torch.distributed as dist
from torch._C import _distributed_c10d as c10d

RANKS = 4
CULPRIT = 2


def warm_up(group=None):
    for _ in range(3):
        dist.all_reduce(torch.ones(8), group=group)


def healthy(rank):
    warm_up()
    dist.all_gather([torch.ones(2) for _ in range(RANKS)], torch.ones(2))
    dist.gather(torch.ones(2), [torch.ones(2) for _ in range(RANKS)] if rank == 0 else None, dst=0)
    dist.scatter(torch.ones(2), [torch.ones(2) for _ in range(RANKS)] if rank == 0 else None, src=0)
    dist.all_to_all_single(torch.ones(10), torch.ones(RANKS * (rank + 1)), [1, 2, 3, 4], [rank + 1] * RANKS)
    dist.broadcast(torch.ones(3), src=1)
    dist.reduce(torch.ones(3), dst=1)
    dist.barrier()


def skipped(rank):
    warm_up()
    if rank != CULPRIT:
        return dist.all_reduce(torch.ones(8), async_op=True)


def timed_out(rank):
    group = dist.new_group(timeout=datetime.timedelta(seconds=60))
    warm_up(group)
    options = c10d.AllreduceOptions()
    options.timeout = datetime.timedelta(seconds=1)
    if rank != CULPRIT:
        try:
            group.allreduce([torch.ones(8)], options).wait()
        except RuntimeError:
            pass


def in_subgroup(rank):
    group = [dist.new_group(pair) for pair in ([0, 1], [2, 3])][rank // 2]
    warm_up(group)
    if rank == CULPRIT:
        return None
    if rank == 3:
        return dist.all_reduce(torch.ones(8), group=group, async_op=True)
    dist.all_reduce(torch.ones(8), group=group)
    return dist.barrier(async_op=True)


def in_receive(rank):
    """Rank 1 misses the all-reduce only because it waits for the culprit's message."""
    if rank == CULPRIT:
        dist.send(torch.ones(8), 1)
    elif rank == 1:
        dist.recv(torch.ones(8), CULPRIT)
    warm_up()
    if rank == 1:
        return dist.irecv(torch.ones(8), CULPRIT)
    if rank != CULPRIT:
        return dist.all_reduce(torch.ones(8), async_op=True)


def other_collective(rank):
    warm_up()
    if rank == CULPRIT:
        return dist.barrier(async_op=True)
    return dist.all_reduce(torch.ones(8), async_op=True)


def slow(rank, folder):
    warm_up()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        for _ in range(12):
            time.sleep(0.1 if rank == CULPRIT else 0.002)
            dist.all_reduce(torch.ones(1000))
    profile.export_chrome_trace(str(folder / f"rank{rank}.pt.trace.json"))


def run_rank(case, rank, folder):
    store = dist.FileStore(f"{folder}.store", RANKS)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS)
    # The handles of open operations are kept until the dumps are written.
    unfinished = []
    if case is slow:
        slow(rank, folder)
    else:
        unfinished.append(case(rank))
        # Gloo's threads start an operation, and mark one as done, some time after the call has returned.
        time.sleep(0.5)
        (folder / "pickle" / f"rank_{rank}").write_bytes(c10d._dump_fr_trace())
        (folder / "json" / f"rank_{rank}.json").write_bytes(c10d._dump_fr_trace_json())
    # A rank that left now would end the others' operations with an error.
    store.set(f"dumped {rank}", "")
    store.wait([f"dumped {other}" for other in range(RANKS)])


def main():
    for case in (healthy, skipped, timed_out, in_subgroup, in_receive, other_collective, slow):
        folder = pathlib.Path(sys.argv[1]) / case.__name__
        for form in ("pickle", "json"):
            (folder / form).mkdir(parents=True)
        children = []
        for rank in range(RANKS):
            children.append(os.fork())
            if children[-1] == 0:
                run_rank(case, rank, folder)
                os._exit(0)
        if any(os.waitpid(child, 0)[1] for child in children):
            sys.exit(f"a rank of {case.__name__} failed")


main()
