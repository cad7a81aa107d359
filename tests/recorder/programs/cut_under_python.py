"""Empties its own trace under faulthandler, from a thread that blocks every signal."""

import ctypes
import faulthandler
import glob
import os
import signal
import sys
import threading

nccl = ctypes.CDLL(sys.argv[1])
comm = ctypes.c_void_p()
assert nccl.ncclCommInitAll(ctypes.byref(comm), 1, None) == 0
faulthandler.enable()


def work():
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    for step in range(200):
        assert nccl.ncclAllReduce(None, None, ctypes.c_size_t(5), 7, 0, comm, None) == 0
        if step == 100:
            (trace,) = glob.glob(os.environ["PACELINE_TRACE_DIR"] + "/*.paceline")
            os.truncate(trace, 0)
    print("done")


thread = threading.Thread(target=work)
thread.start()
thread.join()
