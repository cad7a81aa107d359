"""The job that `paceline selftest` traces where there is a PyTorch. protocol.h has its command line."""
import datetime
import hashlib
import importlib
import json
import os
import pathlib
import signal
import sys
import threading
import time
from typing import Any, Optional

# Loaded by name, since PyTorch's type annotations are not there wherever this file is checked.
torch: Any = importlib.import_module("torch")
dist: Any = importlib.import_module("torch.distributed")

ROUNDS = 3
# No bucket of DDP has this many floats, so these calls get rows of their own in the trace's summary.
ELEMENTS = 24_000
LAGGING_STEPS = 24
TIMEOUT = datetime.timedelta(seconds=8)


class Job:
    def __init__(self, backend: str, culprit: int) -> None:
        self.backend = backend
        self.rank = int(os.environ["RANK"])
        self.ranks = int(os.environ["WORLD_SIZE"])
        self.is_culprit = self.rank == culprit
        self.has_gpu = backend == "nccl"
        self.device = torch.device("cpu")
        if self.has_gpu:
            self.device = torch.device("cuda", self.rank % torch.cuda.device_count())
            torch.cuda.set_device(self.device)
        # PyTorch's usual store would listen on every interface.
        store = dist.FileStore("store", self.ranks)
        dist.init_process_group(backend, store=store, rank=self.rank, world_size=self.ranks)
        self.group: Optional[Any] = None
        self.digest = hashlib.sha256()
        self.all_reduces = 0

    def run(self, steps: list[str]) -> None:
        digests = {}
        for step in steps:
            getattr(self, step.replace("-", "_"))()
            digests[step] = self.digest.hexdigest()
        dist.destroy_process_group()
        operation = "ncclAllReduce" if self.has_gpu else "gloo:all_reduce"
        calls = [{"operation": operation, "bytes": 4 * ELEMENTS, "calls": self.all_reduces}]
        account = {"digests": digests, "calls": calls, "times": []}
        pathlib.Path(f"rank-{self.rank}.json").write_text(json.dumps(account))

    def floats(self, count: int = ELEMENTS) -> Any:
        return torch.full((count,), self.rank + 1.0, device=self.device)

    def drain(self) -> None:
        if self.has_gpu:
            torch.cuda.synchronize()

    def keep(self, result: Any) -> None:
        self.digest.update(repr(result.flatten().tolist()).encode())

    def train(self, tensor: Optional[Any] = None) -> Any:
        tensor = self.floats() if tensor is None else tensor
        dist.all_reduce(tensor, group=self.group)
        self.all_reduces += 1
        self.drain()
        return tensor

    def arrive(self) -> None:
        pathlib.Path(f"rank-{self.rank}.arrived").touch()

    def warm_up(self) -> None:
        for _ in range(ROUNDS):
            self.train()

    def collectives(self) -> None:
        torch.manual_seed(0)
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(64, 64).to(self.device))
        for _ in range(ROUNDS):
            # The gradients are whole numbers, whose sum is the same in any order.
            model(self.floats(64)).sum().mul(self.ranks).backward()
            self.keep(model.module.weight.grad.round())
            self.keep(self.train())
            pieces = [self.floats() for _ in range(self.ranks)]
            dist.all_gather(pieces, self.floats())
            dist.broadcast(pieces[0], 0)
            self.keep(torch.cat(pieces))
        if self.has_gpu:
            # Frameworks keep a Gloo group beside NCCL's, for what they say between hosts.
            dist.barrier(group=dist.new_group(backend="gloo"))

    def all_to_all(self) -> None:
        sizes = [16 if (peer + self.rank) % 2 == 0 else 1 << 18 for peer in range(self.ranks)]
        output = self.floats(sum(sizes))
        dist.all_to_all_single(output, self.floats(sum(sizes)), sizes, sizes)
        self.keep(output[::16])

    def set_timeout(self) -> None:
        self.group = dist.new_group(timeout=TIMEOUT)
        self.train()

    def dump_later(self) -> None:
        threading.Thread(target=self.dump_once_all_wait, daemon=True).start()

    def dump_once_all_wait(self) -> None:
        while not all(os.path.exists(f"rank-{rank}.arrived") for rank in range(self.ranks)):
            time.sleep(0.05)
        time.sleep(2)
        recorder = torch._C._distributed_c10d
        dump = recorder._dump_nccl_trace() if self.has_gpu else recorder._dump_fr_trace()
        os.makedirs("dumps", exist_ok=True)
        pathlib.Path(f"draft-{self.rank}").write_bytes(dump)
        os.rename(f"draft-{self.rank}", f"dumps/rank_{self.rank}")

    def sleep(self) -> None:
        self.arrive()
        while self.is_culprit:
            time.sleep(60)
        self.train()

    def block_device(self) -> None:
        # The first launch of a kernel may wait for the whole device, so the tensor is filled beforehand.
        tensor = self.floats()
        if self.is_culprit:
            torch.cuda._sleep(1 << 42)
        self.arrive()
        self.train(tensor)

    def stray(self) -> None:
        self.arrive()
        if not self.is_culprit:
            self.train()
            return
        dist.all_gather([self.floats() for _ in range(self.ranks)], self.floats())
        self.drain()

    def die(self) -> None:
        if self.is_culprit:
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGKILL)
        self.train()

    def lag(self) -> None:
        for _ in range(LAGGING_STEPS):
            time.sleep(0.08 if self.is_culprit else 0.005)
            self.train()


def probe() -> dict[str, Any]:
    distributed = dist.is_available()
    records_gloo = distributed and hasattr(torch._C._distributed_c10d, "_dump_fr_trace")
    return {
        "version": str(torch.__version__),
        "gpus": torch.cuda.device_count() if distributed and dist.is_nccl_available() else 0,
        "gloo": records_gloo and dist.is_gloo_available(),
    }


if sys.argv[1:] == ["probe"]:
    print(json.dumps(probe()))
else:
    Job(sys.argv[1], int(sys.argv[2])).run(sys.argv[3:])
