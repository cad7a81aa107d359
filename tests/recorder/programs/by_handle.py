"""Calls each NCCL library that is named by its handle, as vLLM does: N all-reduces in the Nth."""

import ctypes
import sys


class UniqueId(ctypes.Structure):
    _fields_ = [("internal", ctypes.c_byte * 128)]


libraries = [ctypes.CDLL(path) for path in sys.argv[1:]]
for number, library in enumerate(libraries, 1):
    unique_id = UniqueId()
    comm = ctypes.c_void_p()
    assert library.ncclGetUniqueId(ctypes.byref(unique_id)) == 0
    assert library.ncclCommInitRank(ctypes.byref(comm), 1, unique_id, 0) == 0
    for _ in range(number):
        assert library.ncclAllReduce(None, None, ctypes.c_size_t(5), 7, 0, comm, None) == 0
    assert not hasattr(library, "ncclCommShrink")
print([library.standInCollectives() for library in libraries])
