#!/bin/sh
# Plays a job that fails about one time in three, unless peer-to-peer transfers are off.
echo "performance: 100 step_time_ms"
[ "${NCCL_P2P_DISABLE:-0}" = 1 ] || [ $((PACELINE_TRIAL_SEED % 3)) != 0 ]
