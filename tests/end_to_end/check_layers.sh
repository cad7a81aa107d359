#!/usr/bin/env bash
# Fails when a folder includes a header from a later one, or is not in the list at all.
# It also fails when a door does more than translate: when it starts a process, asks a cluster or a container
# engine, or runs, records or reports a run in the driver's place.
# Usage: check_layers.sh SRC FOLDER...
set -euo pipefail
cd "$1"
shift

status=0
for folder in */; do
  [[ " $* " == *" ${folder%/} "* ]] || { echo "src/$folder has no place in the order" && status=1; }
done
while (($# > 1)); do
  folder=$1
  shift
  later=$(IFS='|' && echo "$*")
  if grep -rnE "#include [\"<](\.\./)*($later)/" "$folder"; then status=1; fi
done

processes='\b(spawn|run_captured|run_in_foreground|v?fork|popen|posix_spawnp?|exec[lv]p?e?)\(|::system\('
clusters='launch::ask\(|\bImageClient\b|#include "launch/(backends/|images/image_client\.h)'
runs='\b(Backend|make_backend|run_to_end|Journal|remember_run)\b|report::write_(text_)?reports|engine/run_loop\.h'
if grep -rnE --include='*.cpp' --include='*.h' "$clusters|$runs" doors; then status=1; fi
# madengine's formats hold shell text and Python, which only sh and python3 can read.
if grep -rnE --include='*.cpp' --include='*.h' "$processes" doors |
  grep -v '^doors/madengine/repository/interpreters\.cpp:'; then status=1; fi
exit $status
