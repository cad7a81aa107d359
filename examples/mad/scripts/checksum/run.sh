#!/bin/sh
# A model with one result: how fast this node takes checksums. The argument is the number of passes.
set -eu
centiseconds() { cut -d ' ' -f 1 /proc/uptime | tr -d .; }

echo "$MAD_MODEL_NAME would start its ranks with: $MAD_MULTI_NODE_RUNNER"
started=$(centiseconds)
for _ in $(seq "$1"); do sha256sum /numbers.txt >/dev/null; done
echo "node_id: $NODE_RANK"
echo "performance: $(($1 * 100 / ($(centiseconds) - started + 1))) files_per_second"
