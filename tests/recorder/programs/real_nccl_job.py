"""A job for the real NCCL on the pretend GPU: real_nccl_job.py RANKS ACTION...

Each rank is a process, and does the actions in order. An action is one of the methods of Rank, with its
numbers after colons, or several joined by "+". It may begin with the ranks that do it, and end with a count:
"1,2@all_reduce:1024+sync*3".
"""
import ctypes
import os
import sys
import time

FLOAT, SUM = 7, 0
IN_PROGRESS = 7
Pointer, Size = ctypes.c_void_p, ctypes.c_size_t


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


class Library:
    """Ends the process when a call fails."""

    def __init__(self, name, prefix):
        self.library, self.prefix = ctypes.CDLL(name), prefix

    def __getattr__(self, name):
        def checked(*arguments):
            result = getattr(self.library, self.prefix + name)(*arguments)
            if result not in (0, IN_PROGRESS):
                os.write(2, f"{self.prefix}{name} failed with {result}\n".encode())
                os._exit(1)
        return checked


def made_by(function, *arguments):
    handle = Pointer()
    function(ctypes.byref(handle), *arguments)
    return handle


class Rank:
    def __init__(self, rank, ranks, pipes):
        self.rank, self.ranks = rank, ranks
        self.cuda, self.nccl = Library("libcudart.so.12", "cuda"), Library("libnccl.so.2", "nccl")
        self.cuda.SetDevice(rank)
        unique_id = UniqueId()
        if rank == 0:
            self.nccl.GetUniqueId(ctypes.byref(unique_id))
            os.write(pipes[1], bytes(unique_id) * (ranks - 1))
        else:
            unique_id = UniqueId.from_buffer_copy(os.read(pipes[0], 128))
        self.comms = [made_by(self.nccl.CommInitRank, ranks, unique_id, rank)]
        self.comm = self.comms[0]
        self.await_communicator()
        self.stream = made_by(self.cuda.StreamCreateWithFlags, 1)
        # Two buffers, because NCCL skips a send to oneself that is in place.
        self.source, self.target = (made_by(self.cuda.Malloc, Size(64 << 20)) for _ in range(2))
        self.graphs = []

    def perform(self, action):
        who, _, action = action.rpartition("@")
        action, _, count = action.partition("*")
        if who and str(self.rank) not in who.split(","):
            return
        for _ in range(int(count or 1)):
            for part in action.split("+"):
                name, *numbers = part.split(":")
                getattr(self, name)(*map(int, numbers))
                self.await_communicator()

    def await_communicator(self):
        """Under NCCL_COMM_BLOCKING=0 a call returns while NCCL is still at work on it."""
        state = ctypes.c_int(IN_PROGRESS if os.environ.get("NCCL_COMM_BLOCKING") == "0" else 0)
        while state.value == IN_PROGRESS:
            time.sleep(0.01)
            self.nccl.CommGetAsyncError(self.comm, ctypes.byref(state))

    def collective(self, name, count, *more):
        getattr(self.nccl, name)(self.source, self.target, Size(count), FLOAT, *more, self.comm, self.stream)

    def all_reduce(self, count=1024):
        self.collective("AllReduce", count, SUM)

    def all_gather(self, count=1024):
        self.collective("AllGather", count)

    def reduce_scatter(self, count=1024):
        self.collective("ReduceScatter", count, SUM)

    def reduce(self, root=0):
        self.collective("Reduce", 1024, SUM, root)

    def broadcast(self, root=0):
        self.collective("Broadcast", 1024, root)

    # NCCL has these three from 2.28.
    def own_all_to_all(self):
        self.collective("AlltoAll", 1024)

    def gather(self, root=0):
        self.collective("Gather", 1024, root)

    def scatter(self, root=0):
        self.collective("Scatter", 1024, root)

    def send(self, peer, count=1024):
        self.nccl.Send(self.source, Size(count), FLOAT, peer, self.comm, self.stream)

    def receive(self, peer, count=1024):
        self.nccl.Recv(self.target, Size(count), FLOAT, peer, self.comm, self.stream)

    def begin_group(self):
        self.nccl.GroupStart()

    def end_group(self):
        self.nccl.GroupEnd()

    def all_to_all(self):
        """As PyTorch does it, with pieces of 64 bytes and of 1 MiB as a mixture of experts has them."""
        size = ctypes.c_int()
        position = ctypes.c_int()
        self.nccl.CommCount(self.comm, ctypes.byref(size))
        self.nccl.CommUserRank(self.comm, ctypes.byref(position))
        self.begin_group()
        for peer in range(size.value):
            self.send(peer, 16 if peer % 2 else 1 << 18)
            self.receive(peer, 16 if position.value % 2 else 1 << 18)
        self.end_group()

    def ring(self):
        self.begin_group()
        self.send((self.rank + 1) % self.ranks)
        self.receive((self.rank - 1) % self.ranks)
        self.end_group()

    def split(self, ranks_in_each):
        """Makes the next communicator, of neighbouring ranks."""
        self.comms.append(Pointer())
        self.nccl.CommSplit(self.comms[0], self.rank // ranks_in_each, self.rank,
                            ctypes.byref(self.comms[-1]), None)

    def use(self, communicator):
        self.comm = self.comms[communicator]

    def capture(self):
        self.cuda.StreamBeginCapture(self.stream, 0)

    def end_capture(self):
        graph = Pointer()
        self.cuda.StreamEndCapture(self.stream, ctypes.byref(graph))
        self.graphs.append(made_by(self.cuda.GraphInstantiateWithFlags, graph, Size(0)))
        self.cuda.GraphDestroy(graph)

    def replay(self, graph=-1):
        self.cuda.GraphLaunch(self.graphs[graph], self.stream)

    # Between these two, work is known to the stand-in for PyTorch's watchdog.
    def begin_work(self):
        Library("libtorch_cuda.so", "torch").BeginWork(self.stream)

    def end_work(self):
        Library("libtorch_cuda.so", "torch").EndWork(self.stream)

    def sync(self):
        self.cuda.StreamSynchronize(self.stream)

    def compute(self, milliseconds):
        """Keeps the GPU busy, and not the host."""
        self.cuda.LaunchHostFunc(self.stream, ctypes.CDLL(None).usleep, Pointer(1000 * milliseconds))

    def sleep(self, milliseconds):
        time.sleep(milliseconds / 1000)

    def slow(self, rank, milliseconds):
        if rank == self.rank:
            self.compute(milliseconds)

    def mark(self):
        """Tells the test that this rank has got here."""
        open(os.path.join(os.environ["MARKS"], str(self.rank)), "w").close()

    def finish(self):
        self.sync()
        for graph in self.graphs:
            self.cuda.GraphExecDestroy(graph)
        for comm in reversed(self.comms):
            self.nccl.CommDestroy(comm)


def main():
    ranks = int(sys.argv[1])
    if "RANK" in os.environ:
        rank = Rank(int(os.environ["RANK"]), ranks, [int(fd) for fd in os.environ["PIPES"].split()])
        for action in sys.argv[2:]:
            rank.perform(action)
        return rank.finish()
    pipes = os.pipe()
    for fd in pipes:
        os.set_inheritable(fd, True)
    shared = dict(os.environ, WORLD_SIZE=str(ranks), PIPES="%d %d" % pipes)
    alive = {os.posix_spawn(sys.executable, [sys.executable, *sys.argv], dict(shared, RANK=str(rank)))
             for rank in range(ranks)}
    while alive:
        pid, status = os.wait()
        alive.remove(pid)
        if status != 0:
            for other in alive:
                os.kill(other, 15)
            return 1
    print("done")


sys.exit(main())
