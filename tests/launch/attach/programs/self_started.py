"""Starts three ranks with no launcher, in the way that its argument names. Each leaves its pid in a file."""
import os
import sys
import time

import torch
import torch.distributed as dist


def wait(rank):
    with open(f"pid.{rank}", "w") as file:
        file.write(str(os.getpid()))
    time.sleep(3600)


def spawned(rank):
    dist.init_process_group("gloo", init_method="file://" + os.path.abspath("store"), rank=rank, world_size=3)
    wait(rank)


def fit():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.slope = torch.nn.Parameter(torch.zeros(()))

        def training_step(self, batch):
            wait(self.global_rank)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), lr=0.5)

    trainer = lightning.Trainer(accelerator="cpu", devices=3, strategy="ddp", max_epochs=1, logger=False)
    trainer.fit(Model(), torch.utils.data.DataLoader(torch.ones(6), num_workers=1))


if __name__ == "__main__":
    if sys.argv[1] == "spawn":
        torch.multiprocessing.spawn(spawned, nprocs=3)
    else:
        fit()
