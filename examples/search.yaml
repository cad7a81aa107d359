# A made-up training step: larger batches are faster until they no longer fit, and splitting the model makes room.
name: search
command: |
  if (( {mbs} / {tp} > 4 )); then echo "torch.OutOfMemoryError: CUDA out of memory." >&2; exit 1; fi
  if [[ $NCCL_ALGO == Tree ]]; then traffic=14; else traffic=10; fi
  echo "performance: $(( 900000 / (100 + 200 / {mbs} + traffic * {tp}) + RANDOM % 40 )) tokens_per_second"
sweep:
  tp: [1, 2, 4, 8]
  mbs: {from: 1, to: 64, times: 2}
  NCCL_ALGO: [Ring, Tree]
where: tp * mbs <= 256
goal: {maximize: tokens_per_second}
search: {method: adaptive, budget: 24}
