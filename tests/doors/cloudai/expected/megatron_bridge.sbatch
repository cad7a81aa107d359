#!/bin/bash
# For bash, on the login node: the launcher submits the job.

(
set -o pipefail
cancel_job() {
  grep -Eio '(Job id:?|Submitted batch job) +[0-9]+' ROOT/megatron_bridge/0/cloudai_megatron_bridge_launcher.log | tail -n 1 | grep -Eo '[0-9]+' | xargs -r scancel
}
trap 'cancel_job; exit 143' TERM INT
NEMORUN_HOME=ROOT/megatron_bridge/0 INSTALL/Run__main-venv/bin/python INSTALL/Megatron-Bridge__v1/scripts/performance/setup_experiment.py -a ml -p main -t 00:20:00 -hf "$HF_TOKEN" -gn 8 -cm INSTALL/Megatron-Bridge__v1:/opt/Megatron-Bridge -cb 'export NCCL_IB_TIMEOUT=20' -i registry.example#nemo:1 -ng 8 -en -m qwen -mr qwen3_30b_a3b --use_megatron_fsdp false -tp 2 -vp None --save_config_filepath /nemo_run/configs/ConfigContainer.yaml --detach false --additional_slurm_params "gpus-per-node=8;gres=gpu:8;reservation=night;constraint=h100" logger.tensorboard_dir=/nemo_run/tb_logs logger.log_timers_to_tensorboard=true logger.log_throughput_to_tensorboard=true logger.log_memory_to_tensorboard=true 2>&1 | tee ROOT/megatron_bridge/0/cloudai_megatron_bridge_launcher.log
)
