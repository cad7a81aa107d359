"""Data-parallel training on CPUs, in which the last rank's storage stops answering after 20 samples."""
import os
import tempfile

import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset


class Samples(Dataset[torch.Tensor]):
    def __init__(self, dead_file: str | None) -> None:
        self.dead_file = dead_file

    def __len__(self) -> int:
        return 1000

    def __getitem__(self, index: int) -> torch.Tensor:
        if self.dead_file and index == 20:
            open(self.dead_file, "rb").close()
        return torch.randn(32)


def train(dead_file: str) -> None:
    is_last = dist.get_rank() == dist.get_world_size() - 1
    for step, batch in enumerate(DataLoader(Samples(dead_file if is_last else None), num_workers=1), 1):
        total = batch.sum()
        dist.all_reduce(total)
        if dist.get_rank() == 0:
            print(f"step {step}", flush=True)


if __name__ == "__main__":
    dist.init_process_group("gloo")
    with tempfile.TemporaryDirectory(dir=".") as folder:
        # Opening a pipe that nobody writes to blocks as a dead mount does.
        os.mkfifo(os.path.join(folder, "shard"))
        train(os.path.join(folder, "shard"))
