"""A Gloo job with the named fault.

Without a launcher the ranks are forked, so that PyTorch is loaded only once and nothing tells them their
numbers. When one fails, the rest are stopped.
Usage: faulty_job.py JOB FAULT [RANKS CULPRIT]
"""
import datetime
import os
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist

JOB, FAULT = sys.argv[1:3]
RANKS, CULPRIT = map(int, sys.argv[3:] or (3, 1))
STEPS = 6
LARGE = 100_000
TIMEOUT = datetime.timedelta(seconds=8 if FAULT == "times-out" else 600)


def misbehave() -> None:
    if FAULT == "late":
        time.sleep(2.5)
    elif FAULT in ("stalls", "times-out"):
        time.sleep(600)
    elif FAULT == "blocks":
        threading.Event().wait()
    elif FAULT == "freezes":
        os.kill(os.getpid(), signal.SIGSTOP)
    elif FAULT == "segfaults":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif FAULT == "aborts":
        os.abort()
    elif FAULT == "raises":
        raise ValueError("a bad sample")


def is_faulty(rank: int, step: int) -> bool:
    return rank == CULPRIT and step == STEPS - 2


def all_reduce(rank: int) -> None:
    group = dist.new_group(timeout=TIMEOUT)
    # As a data loader does.
    if os.fork() == 0:
        os._exit(0)
    for step in range(STEPS):
        if is_faulty(rank, step):
            misbehave()
        if is_faulty(rank, step) and FAULT == "strays":
            dist.broadcast(torch.ones(8), 0, group)  # strays
        dist.all_reduce(torch.ones(8), group=group)


class Samples(torch.utils.data.Dataset):
    def __init__(self, delay):
        self.delay = delay

    def __len__(self):
        return 50

    def __getitem__(self, index):
        time.sleep(self.delay)  # reads slowly
        return torch.ones(8)


def training(rank: int) -> None:
    """The culprit's data loader is slow at every step, or it saves a checkpoint at every tenth."""
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(8, 1))
    samples = Samples(0.15 if rank == CULPRIT and FAULT == "starves" else 0)
    loader = torch.utils.data.DataLoader(samples, num_workers=1, multiprocessing_context="fork")
    for step, batch in enumerate(loader):
        if rank == CULPRIT and FAULT == "saves" and step % 10 == 0:
            time.sleep(1)
        model(batch).sum().backward()


def overlapped(rank: int) -> None:
    """The fault strikes while a collective is under way, as in a backward pass."""
    for step in range(STEPS):
        if step == STEPS - 2 and rank != CULPRIT:
            time.sleep(0.2)
        work = dist.all_reduce(torch.ones(8), async_op=True)
        if is_faulty(rank, step):
            misbehave()
        work.wait()


def early(rank: int) -> None:
    """Every rank works for as long, and one issues its collective before that."""
    dist.barrier()
    if rank != CULPRIT:
        time.sleep(11)
    work = dist.all_reduce(torch.ones(8), async_op=True)
    if rank == CULPRIT:
        time.sleep(11)
    work.wait()


def overlapped_stages(rank: int) -> None:
    """Each stage of a pipeline has a collective under way while it works."""
    for step in range(STEPS):
        if rank > 0:
            dist.recv(torch.ones(8), rank - 1)
        work = dist.all_reduce(torch.ones(8), async_op=True)
        if is_faulty(rank, step):
            misbehave()
        if rank < RANKS - 1:
            dist.send(torch.ones(8), rank + 1)
        work.wait()


def loss(rank: int) -> None:
    """Each step reduces the gradients and then one number."""
    store = dist.FileStore("turns", -1)
    for step in range(STEPS):
        dist.all_reduce(torch.ones(LARGE))
        if not is_faulty(rank, step):
            work = dist.all_reduce(torch.ones(1), async_op=True)
            store.set(f"{step} {rank}", "")
            work.wait()
            continue
        # The majority is on record before the job dies, however busy the machine is.
        store.wait([f"{step} {other}" for other in range(RANKS) if other != rank])
        if FAULT != "skips":
            dist.all_reduce({"wrong-size": torch.ones(64), "wrong-type": torch.ones(1).double()}[FAULT])


def pipeline(rank: int, send=dist.send, receive=dist.recv) -> None:
    """Activations go up the stages and gradients come back, so all but one stage wait in a receive."""
    data = torch.ones(8)
    for step in range(STEPS):
        if rank > 0:
            receive(data, rank - 1)
        if is_faulty(rank, step):
            misbehave()
        if rank < RANKS - 1:
            send(torch.ones(LARGE) if is_faulty(rank, step) and FAULT == "wrong-size" else data, rank + 1)
            receive(data, rank + 1)
        if rank > 0:
            send(data, rank - 1)


def requests(rank: int) -> None:
    """A pipeline whose first stage keeps a receive posted, without waiting for it until the end."""
    last_word = dist.irecv(torch.ones(1), RANKS - 1, tag=7) if rank == 0 else None
    pipeline(rank, lambda *message: dist.isend(*message).wait(), lambda *message: dist.irecv(*message).wait())
    if rank == RANKS - 1:
        dist.send(torch.ones(1), 0, tag=7)
    if last_word:
        last_word.wait()


def any_source(rank: int) -> None:
    pipeline(rank, receive=lambda data, _: dist.recv(data))


def replicas(rank: int) -> None:
    """Two-stage pipelines, each in a group of its own, whose first stages reduce their gradients."""
    half = RANKS // 2
    stages = [dist.new_group([first, first + half]) for first in range(half)][rank % half]
    firsts = dist.new_group(list(range(half)))
    for step in range(STEPS):
        if is_faulty(rank, step):
            misbehave()
        if rank < half:
            dist.send(torch.ones(8), rank + half, stages)
            dist.all_reduce(torch.ones(8), group=firsts)
        else:
            dist.recv(torch.ones(8), rank - half, stages)


def everything(rank: int) -> None:
    """A healthy job, many of whose sizes rightly differ by rank."""
    def pieces():
        return [torch.ones(2) for _ in range(RANKS)]

    dist.all_gather(pieces(), torch.ones(2))
    dist.all_gather_into_tensor(torch.ones(2 * RANKS), torch.ones(2))
    dist.reduce_scatter_tensor(torch.ones(2), torch.ones(2 * RANKS))
    dist.gather(torch.ones(2), pieces() if rank == 0 else None, dst=0)
    dist.scatter(torch.ones(2), pieces() if rank == 0 else None, src=0)
    sizes = list(range(1, RANKS + 1))
    dist.all_to_all_single(torch.ones(sum(sizes)), torch.ones(RANKS * sizes[rank]), sizes, [rank + 1] * RANKS)
    dist.all_reduce(torch.eye(rank + 1, RANKS).sum(0).to_sparse())
    dist.broadcast(torch.ones(3), src=1)
    dist.reduce(torch.ones(3), dst=1)
    dist.all_gather_object([None] * RANKS, "x" * 100 * rank)
    dist.monitored_barrier()
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    model(torch.ones(4)).sum().backward()
    try:
        dist.send(torch.ones(2, 2).t(), (rank + 1) % RANKS)
    except RuntimeError as error:
        assert "contiguous" in str(error)
    total = torch.ones(5)
    dist.all_reduce(total)
    assert total.tolist() == [RANKS] * 5
    dist.barrier()


def run_rank(rank: int) -> None:
    store = dist.FileStore("store", RANKS)
    dist.init_process_group("gloo", store=store, rank=rank, world_size=RANKS, timeout=TIMEOUT)
    globals()[JOB](rank)
    dist.destroy_process_group()


def main() -> None:
    if os.environ.get("WORLD_SIZE") == str(RANKS):
        return run_rank(int(os.environ["RANK"]))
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
