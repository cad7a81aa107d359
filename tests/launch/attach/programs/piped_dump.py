"""A stand-in for the dump pipe of PyTorch's NCCL group, which needs a GPU. Rank 1 never writes its dump."""
import os
import pickle
import select
import time

rank = os.environ["RANK"]
name = os.environ["TORCH_NCCL_DEBUG_INFO_PIPE_FILE"] + rank + ".pipe"
target = os.environ["TORCH_FR_DUMP_TEMP_FILE"] + rank


def dump(version):
    with open(target, "wb") as file:
        file.write(pickle.dumps({"version": version, "pg_config": {}, "pg_status": {}, "entries": []}, 2))


dump("stale")
os.mkfifo(name)
pipe = os.open(name, os.O_RDONLY | os.O_NONBLOCK)
open("ready." + rank, "w").close()
select.select([pipe], [], [])
if rank == "0":
    dump("fresh")
time.sleep(3600)
