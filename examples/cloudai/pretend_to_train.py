"""Prints Megatron-LM's log for a made-up model that is fastest with two-way tensor parallelism."""

import argparse
import os
import sys

parser = argparse.ArgumentParser()
parser.add_argument("--tensor-model-parallel-size", type=int)
parser.add_argument("--micro-batch-size", type=int, default=1)
settings, _ = parser.parse_known_args()
shards: int = settings.tensor_model_parallel_size
batch: int = settings.micro_batch_size

if batch > 2 * shards:
    sys.exit("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB")
if os.environ.get("SLURM_PROCID", "0") == "0":
    for step in range(1, 31):
        milliseconds = (800 + 50 * shards + 400 / batch) * (5 if step == 1 else 1) + step % 3
        print(
            f" iteration {step:8}/      30 | consumed samples: {16 * step} |"
            f" elapsed time per iteration (ms): {milliseconds:.1f} |"
            f" throughput per GPU (TFLOP/s/GPU): {500_000 / milliseconds:.1f} |"
            f" lm loss: {12 - step / 10:.6E} |"
        )
    print("    save-checkpoint ................................: (1000.10, 1002.20)")
