# A four-rank job whose rank 2 flips a bit in most trials. The fault is planted, and goes away when
# HSA_ENABLE_SDMA is 0. Paceline is told neither: it has to name the rank and find the cure.
name: demo
workload: race
ranks: 4
config:
  transport: tcp
  mode: fsdp
  iterations: 6
  simulate_compute: false
  gemm_layers: 2
  h2d_tensor_size: 10000
  fsdp_shard_size: 10000
  inject: {kind: bit_flip, rank: 2, iteration: 4, probability: 0.7, unless_env: {HSA_ENABLE_SDMA: "0"}}
try: [tf32_off, nccl_p2p_disable, hsa_no_sdma, gpu_max_hw_queues_2]
seed: 1
# Steps this short are mostly noise on a busy laptop, so only a gross slow-down counts as masking here.
confound_threshold: 3
