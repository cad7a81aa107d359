#!/usr/bin/env bash
# The machines host1, host2, ..., each a real sshd on loopback; `ssh -F DIR/ssh_config` reaches them. Besides
# `up` and `down` (see common.sh):
#
#   ssh.sh kill_node|start_node DIR HOST
#
# Settings: NODES (2); BASE_PORT (16922); SOFTWARE, a folder that the hosts see even if it lies in /tmp.
#
# Each has its own hostname and pid namespace, and a /tmp of its own (DIR/tmp/HOST) in which only DIR is shared.

# shellcheck source=tests/testbeds/common.sh
source "$(dirname "$0")/common.sh"

NODES=${NODES:-2}
BASE_PORT=${BASE_PORT:-16922}

write_config() {
  local n
  for ((n = 1; n <= NODES; n++)); do
    mkdir -p "$dir/tmp/host$n"
    cat >"$dir/host$n.conf" <<CONF
ListenAddress 127.0.0.1:$((BASE_PORT + n))
HostKey $dir/host_key
AuthorizedKeysFile $dir/user_key.pub
AuthenticationMethods publickey
StrictModes no
UsePAM no
PidFile none
CONF
    cat >>"$dir/ssh_config" <<CONF
Host host$n
  HostName 127.0.0.1
  Port $((BASE_PORT + n))
  HostKeyAlias testbed
  UserKnownHostsFile $dir/known_hosts
  IdentityFile $dir/user_key
  IdentitiesOnly yes
CONF
  done
  echo "testbed $(<"$dir/host_key.pub")" >"$dir/known_hosts"
}

# Runs as pid 1 of a host's namespaces.
node() {
  hostname "$1"
  mount -t tmpfs tmpfs /run
  mkdir /run/{sshd,testbed,software}
  local software=${SOFTWARE:-}
  [[ $software == /tmp/* && -d $software ]] || software=
  [[ -z $software ]] || mount --bind -o ro "$software" /run/software
  mount --bind "$dir" /run/testbed
  mount --bind "$dir/tmp/$1" /tmp
  mkdir -p "$dir"
  mount --bind /run/testbed "$dir"
  [[ -z $software ]] || { mkdir -p "$software" && mount --bind /run/software "$software"; }
  /usr/sbin/sshd -D -e -f "$dir/$1.conf" &
  wait
}

start_node() {
  start "$1" unshare --uts --mount-proc --pid --kill-child bash "$0" node "$dir" "$1"
  await "$1" ssh -n -F "$dir/ssh_config" "$1" true
}

kill_node() { stop "$dir/pid/$1" KILL; }

up() {
  ssh-keygen -q -t ed25519 -N '' -f "$dir/host_key"
  ssh-keygen -q -t ed25519 -N '' -f "$dir/user_key"
  write_config
  for ((n = 1; n <= NODES; n++)); do start_node "host$n"; done
}

down() {
  local file
  for file in "$dir"/pid/host*; do stop "$file" KILL; done
}

dispatch node start_node kill_node
