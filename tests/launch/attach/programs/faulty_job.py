"""A PyTorch job that hangs on request, and then goes on. ../faulty_job.h has the protocol."""
import ctypes
import itertools
import multiprocessing
import os
import signal
import threading
import time

import torch
import torch.distributed as dist

MARKS = os.environ["MARKS"]
ORDERS = ["data", "pipeline", "sleep", "loader", "gil", "lock", "stop", "stage", "leave", "end"]
RELEASE = os.open(os.path.join(MARKS, "release"), os.O_RDWR)
next_item_sticks = multiprocessing.Value("b", 0, lock=False)


class Released(Exception):
    pass


class Samples(torch.utils.data.Dataset):
    def __getitem__(self, index):
        if next_item_sticks.value:
            next_item_sticks.value = 0
            os.read(RELEASE, 1)  # planted: loader
        return torch.ones(16)


def raise_released(*_):
    raise Released


def interrupt_on_release():
    os.read(RELEASE, 1)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)


def hold_the_gil():
    ctypes.PyDLL(None).read(RELEASE, ctypes.create_string_buffer(1), 1)  # planted: gil


def take_both(first, second, both_hold_one):
    with first:
        both_hold_one.wait()
        with second:  # planted: lock
            pass


def hang(fault, batches):
    if fault in ("sleep", "stage", "lock"):
        threading.Thread(target=interrupt_on_release).start()
    try:
        if fault in ("sleep", "stage"):
            time.sleep(3600)  # planted: sleep, stage
        elif fault == "loader":
            next_item_sticks.value = 1
            for _ in range(4):
                next(batches)
        elif fault == "gil":
            holder = threading.Thread(target=hold_the_gil)
            holder.start()
            holder.join()
        elif fault == "lock":
            one, other, barrier = threading.Lock(), threading.Lock(), threading.Barrier(2)
            threading.Thread(target=take_both, args=(other, one, barrier)).start()
            take_both(one, other, barrier)
        elif fault == "stop":
            if os.fork() == 0:
                os.read(RELEASE, 1)
                os.kill(os.getppid(), signal.SIGCONT)
                os._exit(0)
            signal.raise_signal(signal.SIGSTOP)  # planted: stop
    except Released:
        pass


class Trainer:
    def __init__(self):
        self.batches = iter(torch.utils.data.DataLoader(Samples(), sampler=itertools.count(), num_workers=1))
        dist.init_process_group("gloo")
        self.rank, self.last = dist.get_rank(), dist.get_world_size() - 1
        self.model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(16, 1))
        self.number, self.order, self.wrong = 0, "data", 0

    def read_order(self):
        with open(os.path.join(MARKS, "order")) as file:
            number, order, culprit = file.read().split()
        return torch.tensor([int(number), ORDERS.index(order), int(culprit), 0])

    def take_order(self, message):
        """Returns whether this rank is to hang."""
        number, order, culprit, _ = message.tolist()
        if number == self.number:
            return False
        self.number, self.order = number, ORDERS[order]
        open(os.path.join(MARKS, f"{number}.{self.rank}"), "w").close()
        return culprit == self.rank

    def data_parallel_step(self):
        message = self.read_order()
        dist.broadcast(message, 0)
        if self.take_order(message):
            hang(self.order, self.batches)
        self.model.zero_grad()
        self.model(next(self.batches) * self.rank).sum().backward()
        self.wrong += not bool((self.model.module.weight.grad == self.last / 2).all())

    def pipeline_step(self):
        message = self.read_order()
        if self.rank > 0:
            dist.recv(message, self.rank - 1)
        is_culprit = self.take_order(message)
        message[3] += 1
        if self.rank < self.last:
            dist.send(message, self.rank + 1)
            dist.recv(message, self.rank + 1)
        if is_culprit:
            hang(self.order, self.batches)
        if self.rank > 0:
            dist.send(message, self.rank - 1)
        self.wrong += int(message[3]) != self.last + 1

    def train(self):
        while self.order not in ("leave", "end"):
            if self.order in ("pipeline", "stage"):
                self.pipeline_step()
            else:
                self.data_parallel_step()
            time.sleep(0.02)
        with open(os.path.join(MARKS, f"result.{self.rank}"), "w") as file:
            file.write(f"{self.wrong} wrong")
        dist.barrier()


def main():
    signal.signal(signal.SIGUSR1, raise_released)
    trainer = Trainer()
    if "SERVE_DUMPS" in os.environ:
        # This is the part of torch.distributed.debug that each rank runs, kept to loopback.
        server = torch._C._distributed_c10d._WorkerServer("127.0.0.1", 0)
    trainer.train()
    if trainer.order == "leave" and trainer.rank != trainer.last:
        os.read(RELEASE, 1)
    if "SERVE_DUMPS" in os.environ:
        server.shutdown()
    dist.destroy_process_group()


main()
