# shellcheck shell=bash
# What the test beds share. Each is a script of this form, needs root, and keeps all its state under DIR,
# whose path must be short because it holds Unix sockets:
#
#   eval "$(BED.sh up DIR)"
#   BED.sh down DIR
#
# A bed sources this file, defines `up` and `down`, and ends with `dispatch [OTHER_COMMAND...]`.
set -euo pipefail

die() { echo "${0##*/}: $*" >&2; exit 1; }

(($# >= 2)) || die "usage: ${0##*/} up|down DIR"
action=$1
dir=$(realpath -m "$2")
action_arguments=("${@:3}")
cgroup=testbed-$(md5sum <<<"$dir" | cut -c1-8)
PATH=$PATH:/usr/sbin:/sbin

# Start time of a live process; tells a recorded pid from a reused one.
start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" { print $20 }'; }

# start NAME COMMAND...: run a daemon and record its pid in DIR/pid/NAME.
start() {
  local name=$1
  shift
  setsid "$@" </dev/null >>"$dir/log/$name.log" 2>&1 &
  echo "$! $(start_time $!)" >"$dir/pid/$name"
  disown
}

# stop PIDFILE SIGNAL
stop() {
  local pid started
  [[ -f $1 ]] || return 0
  read -r pid started <"$1"
  for _ in {1..300}; do
    [[ -n $started && $(start_time "$pid") == "$started" ]] || { rm "$1"; return 0; }
    kill "-$2" "$pid" 2>/dev/null || true
    sleep 0.1
  done
  die "pid $pid ($1) did not stop"
}

# await WHAT COMMAND...: retry COMMAND for up to two minutes.
await() {
  local what=$1 deadline=$((SECONDS + 120))
  shift
  until "$@" >/dev/null 2>&1; do
    ((SECONDS < deadline)) || die "timed out waiting for $what; see $dir/log"
    sleep 0.2
  done
}

remove_cgroups() {
  local root
  for root in /sys/fs/cgroup/{,*/}"$cgroup"; do
    [[ ! -d $root ]] || find "$root" -depth -type d -delete || return
  done
}

# make_busybox_root ROOT: the files of an image that holds busybox alone.
make_busybox_root() {
  mkdir -p "$1"/{bin,tmp}
  chmod 1777 "$1/tmp"
  cp /bin/busybox "$1/bin/"
  chroot "$1" /bin/busybox --install -s /bin
}

# Runs the command that the script was given. A failed `up` takes down what it had started.
dispatch() {
  [[ " up down $* " == *" $action "* ]] || die "usage: ${0##*/} up|down DIR"
  if [[ $action == up ]]; then
    mkdir -p "$dir"
    [[ -z $(ls -A "$dir") ]] || die "$dir is not empty"
    mkdir "$dir"/{log,pid}
    trap down EXIT
  fi
  "$action" "${action_arguments[@]}"
  trap - EXIT
}
