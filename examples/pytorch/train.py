"""Data-parallel training on CPUs, with a common bug: the loader's thread can die unnoticed.

Its rank then waits for a batch for ever, and the others wait for that rank. What kills the thread is
planted: in most runs, one read fails on the last rank. READ_RETRIES=1 reads again.
"""
import os
import queue
import random
import time
from concurrent.futures import ThreadPoolExecutor

import torch
import torch.distributed as dist

STEPS = 20
Batch = tuple[torch.Tensor, torch.Tensor]


class Shard:
    def __init__(self, is_flaky: bool) -> None:
        chance = random.Random(os.environ.get("PACELINE_TRIAL_SEED"))
        self.bad_step = chance.randrange(5, STEPS) if is_flaky and chance.random() < 0.85 else None

    def read(self, step: int) -> Batch:
        if step == self.bad_step:
            self.bad_step = None
            raise OSError("Stale file handle")
        inputs = torch.randn(64, 32)
        return inputs, inputs.sum(dim=1, keepdim=True)


def load(shard: Shard, batches: queue.Queue[Batch]) -> None:
    retries = int(os.environ.get("READ_RETRIES", "0"))
    for step in range(STEPS):
        for attempt in range(retries + 1):
            try:
                batches.put(shard.read(step))
                break
            except OSError:
                if attempt == retries:
                    raise


def main() -> None:
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 1))
    batches: queue.Queue[Batch] = queue.Queue()
    # The bug: nobody looks at this future, which holds the exception.
    ThreadPoolExecutor().submit(load, Shard(dist.get_rank() == dist.get_world_size() - 1), batches)

    began = time.monotonic()
    for step in range(STEPS):
        inputs, targets = batches.get()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        with torch.no_grad():
            for weights in model.parameters():
                weights -= 0.1 * weights.grad
        model.zero_grad()
        if dist.get_rank() == 0:
            print(f"step {step} loss {loss.item():.4f}", flush=True)
    if dist.get_rank() == 0:
        print(f"performance: {STEPS * 64 / (time.monotonic() - began):.1f} samples_per_second")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
