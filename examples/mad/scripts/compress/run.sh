#!/bin/sh
# A model with several results. Like many trainers, it reports from its last node.
set -eu
[ "$NODE_RANK" = $((NNODES - 1)) ] || exit 0
{
  echo model,performance,metric
  for program in $PROGRAMS; do echo "$program,$("$program" -c </numbers.txt | wc -c),bytes"; done
} >"../$MAD_OUTPUT_CSV"
