#!/bin/sh
# The steps of one MAD model on one node, inside its container: node.sh ACTION [ARGUMENT...]
# It needs only what BusyBox has. What Paceline reads afterwards goes to $out.
set -u
exec 2>&1

# in-place: the repository is mounted as the workspace. copy: the workspace is this node's own.
# shipped: the same, from files that came with the job.
mode=''
repository=''
# The model's folder below the workspace, and its multiple_results file.
folder=''
results=''
# For files' names.
label=''
vendor=''
skip_architectures=''
keep_folder=false
on_cluster=false
uses_ray=false
gathers_profiles=false
# shellcheck source=/dev/null
. "$PACELINE_TRIAL_DIR/mad-settings.sh"

workspace=/myworkspace
model=$workspace/$folder
copied=$workspace/.paceline-copied
out=$PACELINE_TRIAL_DIR/mad-node-$PACELINE_MAD_NODE
has() { command -v "$1" >/dev/null; }
note() { printf '%s=%s\n' "$1" "$2" >>"$out/facts"; }
first_line() { head -n 1 "$@" 2>/dev/null; }
limited() {
  if ! has timeout; then
    shift
    "$@"
    return
  fi
  timeout "$@" && return
  ended=$?
  [ $ended != 124 ] || echo "This step was stopped after $1 seconds."
  return $ended
}

describe_gpus() {
  case $PACELINE_GPU_VENDOR in
  amd)
    vendor=AMD
    product=$(cat /sys/class/drm/renderD*/device/product_name 2>/dev/null | first_line)
    version=$(first_line "${ROCM_PATH:-${ROCM_HOME:-/opt/rocm}}/.info/version")
    ;;
  nvidia)
    vendor=NVIDIA
    product=${PACELINE_GPU_MODEL:-$(nvidia-smi -L 2>/dev/null | sed -n '1s/^[^:]*: \(.*\) (UUID.*/\1/p')}
    version=${CUDA_VERSION:-}
    ;;
  *) product='' version='' ;;
  esac
  export MAD_GPU_VENDOR="${MAD_GPU_VENDOR:-$vendor}"
  export MAD_SYSTEM_GPU_ARCHITECTURE="${MAD_SYSTEM_GPU_ARCHITECTURE:-${PACELINE_GPU_MODEL:-$product}}"
  export MAD_SYSTEM_GPU_PRODUCT_NAME="${MAD_SYSTEM_GPU_PRODUCT_NAME:-$product}"
  export MAD_SYSTEM_HIP_VERSION="${MAD_SYSTEM_HIP_VERSION:-$(echo "$version" | cut -d . -f 1,2)}"
  [ "$MAD_GPU_VENDOR" != AMD ] || export ROCM_PATH="${ROCM_PATH:-${ROCM_HOME:-/opt/rocm}}"
}

list_gpus() {
  list=$(seq -s , 0 $((PACELINE_GPUS - 1)))
  if ! $uses_ray; then
    export HIP_VISIBLE_DEVICES="${HIP_VISIBLE_DEVICES-$list}" ROCR_VISIBLE_DEVICES="${ROCR_VISIBLE_DEVICES-$list}"
    export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-$list}"
  elif [ "$MAD_GPU_VENDOR" = AMD ]; then
    # Ray refuses a mix of the three.
    export HIP_VISIBLE_DEVICES="${HIP_VISIBLE_DEVICES-${ROCR_VISIBLE_DEVICES-$list}}"
    unset ROCR_VISIBLE_DEVICES CUDA_VISIBLE_DEVICES
  else
    export CUDA_VISIBLE_DEVICES="${CUDA_VISIBLE_DEVICES-$list}"
    unset ROCR_VISIBLE_DEVICES HIP_VISIBLE_DEVICES
  fi
}

describe_cluster() {
  [ "$PACELINE_GPUS" = 0 ] || list_gpus
  is_first=false
  [ "$PACELINE_MAD_NODE" != 0 ] || is_first=true
  export MAD_COLLECT_METRICS="${MAD_COLLECT_METRICS:-$is_first}"
  if [ "$mode" = shipped ] || [ "$NNODES" = 1 ] || [ -n "${NCCL_SOCKET_IFNAME:-}" ]; then return; fi
  interface=$(awk '$2 == "00000000" { print $1; exit }' /proc/net/route 2>/dev/null)
  [ ! -e /sys/class/net/ib0 ] || interface=ib0
  [ -z "$interface" ] || export NCCL_SOCKET_IFNAME="$interface" GLOO_SOCKET_IFNAME="${GLOO_SOCKET_IFNAME:-$interface}"
}

is_skipped() {
  architecture=$MAD_SYSTEM_GPU_ARCHITECTURE
  case $architecture in NVIDIA\ *) architecture=$(echo "${architecture#NVIDIA }" | sed 's/[- ].*//') ;; esac
  [ -n "$architecture" ] || return
  case ,$skip_architectures, in *,"$architecture",*) ;; *) return 1 ;; esac
}

# put FILE PATH MODE, for mad-shipped.sh
put() {
  mkdir -p "$(dirname "$workspace/$2")" && cp "$PACELINE_TRIAL_DIR/$1" "$workspace/$2" &&
    chmod "$3" "$workspace/$2" && rm "$PACELINE_TRIAL_DIR/$1" || exit
}

is_paceline_file() {
  case $1 in
  paceline-runs | *.live.log | perf.csv | perf_super.csv | perf_super.json) ;;
  perf_entry.csv | perf_entry.json | perf_entry_super.csv | perf_entry_super.json) ;;
  *) return 1 ;;
  esac
}

# Other folders may hold whole data sets, so they are only linked. Another run may remove an entry meanwhile.
copy_repository() {
  for entry in "$repository"/* "$repository"/.[!.]*; do
    if [ ! -e "$entry" ] || is_paceline_file "${entry##*/}"; then continue; fi
    case ${entry##*/} in
    "$folder" | "$results") ;;
    scripts) cp -a "$entry" "$workspace/" ;;
    *) if [ -f "$entry" ]; then cp -p "$entry" "$workspace/"; else ln -s "$entry" "$workspace/"; fi ;;
    esac || [ ! -e "$entry" ] || return
  done
  touch "$copied"
}

# A file that is older than the copy differs only because another run has changed the repository's.
is_changed() { [ ! -e "$repository/$1" ] || { [ -z "$(find "$copied" -newer "./$1")" ] && ! cmp -s "./$1" "$repository/$1"; }; }

keep_new_files() {
  [ -e "$copied" ] || return 0
  for entry in * .[!.]*; do
    if [ ! -e "$entry" ] || [ -L "$entry" ] || is_paceline_file "$entry"; then continue; fi
    case $entry in "$folder" | scripts | "${copied##*/}") continue ;; esac
    [ -d "$entry" ] || is_changed "$entry" || continue
    if [ "$(du -sk "./$entry" | cut -f 1)" -le 1048576 ]; then keep "$entry"; else note left_behind "$entry"; fi
  done
  find scripts -type f -newer "$copied" ! -name '*.pyc' 2>/dev/null | while read -r entry; do note left_behind "$entry"; done
}

set_up() {
  mkdir -p "$workspace" || return
  note architecture "$MAD_SYSTEM_GPU_ARCHITECTURE"
  if is_skipped; then
    touch "$out/skipped"
    return
  fi
  [ "$mode" != copy ] || copy_repository || return
  if [ "$mode" = shipped ]; then
    # shellcheck source=/dev/null
    . "$PACELINE_TRIAL_DIR/mad-shipped.sh"
    [ ! -f /.paceline-secrets/credential.json ] || ln -s /.paceline-secrets/credential.json "$workspace/"
    [ -e /workspace ] || ln -s "$workspace" /workspace 2>/dev/null
  fi
  cd "$workspace" || return
  if [ -n "$results" ] && [ -f "$results" ]; then mv "$results" "$out/earlier-results.csv" || return; fi
  rm -rf "$model"
  for entry in "$workspace" "$model"; do git config --global --add safe.directory "$entry" 2>/dev/null; done
  [ $# = 0 ] || clone "$1" || return
  mkdir -p "$model" && touch "$model/.paceline"
}

clone() {
  has git || { echo "The card has a url, but the image has no git." && return 1; }
  export GIT_TERMINAL_PROMPT=0
  if [ -n "${PACELINE_GIT_PASSWORD:-}" ]; then
    # shellcheck disable=SC2016 # Git's own shell expands these, so that no command line shows the password.
    helper='!f() { echo "username=$PACELINE_GIT_USER"; echo "password=$PACELINE_GIT_PASSWORD"; }; f'
    set -- "$1" -c "credential.helper=$helper"
  fi
  url=$1
  shift
  limited 240 git "$@" clone -- "$url" "$model" &&
    note git_commit "$(git -C "$model" rev-parse HEAD)" &&
    git "$@" -C "$model" submodule update --init --recursive
}

# script PATH LINE
script() {
  [ -z "$1" ] || cp -L "$1" "$model/" || return
  cd "$model" && limited 600 "$PACELINE_SHELL" -c "$2"
}

section() {
  echo "$1"
  shift
  "$@" 2>/dev/null | sed -e '/^[[:space:]]*$/d' -e 's/[[:space:]]*[:=][:=]*[[:space:]]*/|/'
}

# environment lite|full
environment() {
  {
    section os_information cat /etc/os-release
    section cpu_information lscpu
    section memory_information grep Total /proc/meminfo
    section gpu_information printf '%s\n' "vendor=$PACELINE_GPU_VENDOR" "count=$PACELINE_GPUS" \
      "architecture=$MAD_SYSTEM_GPU_ARCHITECTURE" "product=$MAD_SYSTEM_GPU_PRODUCT_NAME" \
      "runtime_version=$MAD_SYSTEM_HIP_VERSION"
    section pip_list limited 60 pip list --format=freeze --disable-pip-version-check
    section numa_balancing sed 's/^/numa_balancing=/' /proc/sys/kernel/numa_balancing
    if [ "$1" = full ]; then
      section hardware_information lshw
      section bios_settings dmidecode
      section kernel_log dmesg
      section driver_information modinfo amdgpu nvidia
    fi
  } >"$out/files/${label}_env.csv"
}

# stage FOLDER: what a script's folder holds of the results' name is from an earlier run.
stage() {
  cd "$repository/$1" || return
  for entry in * .[!.]*; do
    if [ "$1" = . ]; then case $entry in "$folder" | paceline-runs | .git) continue ;; esac; fi
    [ ! -e "$entry" ] || cp -RL "./$entry" "$model/" || return
  done
  [ -z "$results" ] || rm -f "$model/$results"
  chmod -R a+rw "$model"
}

# fetch HOME SECONDS LINE
fetch() {
  started=$(date +%s)
  if [ -n "$3" ]; then mkdir -p "$1" && cd "$1" && limited "$2" "$PACELINE_SHELL" -c "$3" || return; fi
  note data_seconds $(($(date +%s) - started))
  size=$(limited 20 du -sh "$1" 2>/dev/null) && note data_size "$(echo "$size" | cut -f 1)"
  return 0
}

# nas sshfs|rsync PATH HOME
nas() {
  source=$PACELINE_NAS_USER@$PACELINE_NAS_HOST:$2
  options="-o StrictHostKeyChecking=accept-new -p $PACELINE_NAS_PORT"
  if [ "$1" = rsync ]; then
    SSHPASS=$PACELINE_NAS_PASSWORD sshpass -e rsync -rt -e "ssh $options" "$source/" "$3"
  else
    # shellcheck disable=SC2086
    printenv PACELINE_NAS_PASSWORD | sshfs $options -o ro,password_stdin "$source" "$3"
  fi
}

note_gpu_memory() {
  bytes=$(cat /sys/class/drm/renderD*/device/mem_info_vram_total 2>/dev/null | sort -u)
  if [ "$PACELINE_GPU_VENDOR" = nvidia ]; then
    bytes=$(nvidia-smi --query-gpu=memory.total --format=csv,noheader,nounits 2>/dev/null |
      awk '{ printf "%.0f\n", $1 * 1048576 }' | sort -u)
  fi
  note gpu_memory_bytes "$(echo "$bytes" | tr '\n' ' ')"
}

gather_profiles() {
  for entry in results* rocprofv3-* */*_results.db; do
    [ ! -e "$entry" ] || { mkdir -p rocprof_output && mv "${entry%%/*}" rocprof_output/ 2>/dev/null; }
  done
}

keep() { for entry; do [ ! -e "$entry" ] || cp -R "./$entry" "$out/files/"; done; }

find_results() {
  for entry in "$model/$results" "$results"; do
    if [ -s "$entry" ]; then echo "$entry" && return; fi
  done
}

finish() {
  cd "$workspace" 2>/dev/null || return 0
  found=''
  [ -z "$results" ] || found=$(find_results)
  [ ! -f "$found" ] || cp "$found" "$out/results.csv" || return
  [ "$mode" != copy ] || keep_new_files
  if [ "$mode" = shipped ]; then
    for entry in *.csv *.log results*; do [ ! -f "$entry" ] || keep "$entry"; done
  fi
  cd "$model" 2>/dev/null || return 0
  ! $gathers_profiles || gather_profiles
  keep ./*_output.csv ./*_trace.csv gpu_info_*.csv rocprof_output rpd_output rocm_trace_lite_output
  cd / && { $keep_folder || rm -rf "$model" || echo "$folder could not be removed."; }
}

PACELINE_SHELL=/bin/sh
! has bash || PACELINE_SHELL=bash
export PACELINE_SHELL
mkdir -p "$out/files" || exit
[ ! -e "$out/skipped" ] || exit 0
describe_gpus
! $on_cluster || describe_cluster
[ -z "${HIP_VISIBLE_DEVICES+set}" ] || export RAY_EXPERIMENTAL_NOSET_HIP_VISIBLE_DEVICES=

action=$1
shift
case $action in
before)
  # The engine runs no later step when one of these fails.
  cd "$workspace" 2>/dev/null || true
  ("$@") || { status=$? && finish; exit $status; }
  ;;
model) cd "$model" && "$@" && touch "$out/going-well" ;;
after)
  [ -e "$out/going-well" ] || exit 0
  rm "$out/going-well" && cd "$workspace" && "$@" && touch "$out/going-well"
  ;;
*) "$action" "$@" ;;
esac
