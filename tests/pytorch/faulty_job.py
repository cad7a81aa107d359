"""A three-rank Gloo job with the named fault. No launcher tells the ranks their numbers.

The ranks are forked, so that PyTorch is loaded only once. When one fails, the rest are stopped.
Usage: faulty_job.py FAULT
"""
import datetime
import os
import signal
import sys
import time

import torch
import torch.distributed as dist

RANKS = 3
CULPRIT = 1
FAULT = sys.argv[1]


def misbehave() -> None:
    if FAULT == "late":
        time.sleep(2.5)
    elif FAULT == "times-out":
        time.sleep(600)
    elif FAULT == "freezes":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif FAULT == "segfaults":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif FAULT == "raises":
        raise ValueError("a bad sample")


def run_rank(rank: int) -> None:
    dist.init_process_group("gloo", store=dist.FileStore("store", RANKS), rank=rank, world_size=RANKS)
    group = dist.new_group(timeout=datetime.timedelta(seconds=4 if FAULT == "times-out" else 600))
    # As a data loader does.
    if os.fork() == 0:
        os._exit(0)
    for step in range(6):
        if step == 5 and rank == CULPRIT:
            misbehave()
        dist.all_reduce(torch.ones(8), group=group)
    dist.destroy_process_group()


def main() -> None:
    running = set()
    for rank in range(RANKS):
        if (child := os.fork()) == 0:
            return run_rank(rank)
        running.add(child)
    while running:
        child, status = os.wait()
        running.remove(child)
        if status != 0:
            for other in running:
                os.kill(other, signal.SIGTERM)
            sys.exit(1)


main()
