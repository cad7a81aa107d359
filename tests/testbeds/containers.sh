#!/usr/bin/env bash
# A private Docker engine, private Podman storage and an image registry on loopback. Both engines get the image
# localhost/busybox. See common.sh for the usage. Settings: REGISTRY_PORT (15000).
#
# dockerd lives in its own network, mount and pid namespaces: its bridge and firewall rules never reach the
# machine, and `docker run --network=host` means that namespace.

# shellcheck source=tests/testbeds/common.sh
source "$(dirname "$0")/common.sh"

registry=127.0.0.1:${REGISTRY_PORT:-15000}
export DOCKER_HOST=unix://$dir/docker.sock
export DOCKER_CONFIG=$dir/docker-client
export CONTAINERS_CONF=$dir/containers.conf
export CONTAINERS_STORAGE_CONF=$dir/storage.conf
export CONTAINERS_REGISTRIES_CONF=$dir/registries.conf

write_config() {
  cat >"$dir/containerd.toml" <<CONF
version = 2
root = "$dir/containerd"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt"]
CONF
  cat >"$dir/daemon.json" <<CONF
{
  "hosts": ["$DOCKER_HOST"],
  "data-root": "$dir/docker",
  "deprecated-key-path": "$dir/docker-key.json",
  "containerd": "/run/containerd/containerd.sock",
  "exec-opts": ["native.cgroupdriver=cgroupfs"],
  "cgroup-parent": "/$cgroup"
}
CONF
  cat >"$dir/registry.yml" <<CONF
version: 0.1
storage: {filesystem: {rootdirectory: "$dir/registry"}}
http: {addr: "$registry"}
CONF
  cat >"$CONTAINERS_STORAGE_CONF" <<CONF
[storage]
driver = "overlay"
graphroot = "$dir/podman/root"
runroot = "$dir/podman/run"
[storage.options.overlay]
skip_mount_home = "true"
CONF
  # Podman's default ulimits are above the hard limits, which only CAP_SYS_RESOURCE may raise.
  cat >"$CONTAINERS_CONF" <<CONF
[containers]
netns = "none"
default_ulimits = ["nofile=$(ulimit -Hn):$(ulimit -Hn)", "nproc=4096:4096"]
[network]
network_config_dir = "$dir/podman/net"
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
tmp_dir = "$dir/podman/tmp"
CONF
  cat >"$CONTAINERS_REGISTRIES_CONF" <<CONF
[[registry]]
location = "$registry"
insecure = true
CONF
}

import_busybox() {
  local engine root=$dir/busybox
  make_busybox_root "$root"
  for engine in docker podman; do
    tar -C "$root" -c . | "$engine" import - localhost/busybox >>"$dir/log/import.log" 2>&1
  done
}

# Runs as pid 1 of the engine's namespaces.
engine() {
  ip link set lo up
  mount -t tmpfs tmpfs /run
  # A second listener on the same storage gives the registry one address inside and outside.
  docker-registry serve "$dir/registry.yml" &
  containerd --config "$dir/containerd.toml" &
  await containerd test -S /run/containerd/containerd.sock
  dockerd --config-file "$dir/daemon.json" &
  wait
}

up() {
  mkdir -p "$dir/podman/net" "$DOCKER_CONFIG"
  echo "{}" >"$DOCKER_CONFIG/config.json"
  write_config
  start registry docker-registry serve "$dir/registry.yml"
  start engine unshare --net --mount-proc --pid --kill-child bash "$0" engine "$dir"
  await registry busybox wget -Y off -q -O - "http://$registry/v2/"
  await dockerd docker version
  import_busybox

  local name
  for name in DOCKER_HOST DOCKER_CONFIG CONTAINERS_CONF CONTAINERS_STORAGE_CONF CONTAINERS_REGISTRIES_CONF; do
    printf 'export %s=%q\n' "$name" "${!name}"
  done
  echo "export TESTBED_REGISTRY=$registry"
}

down() {
  if [[ -d $dir/podman/root ]]; then
    podman rm --all --force --time 0 >/dev/null || true
  fi
  stop "$dir/pid/engine" KILL
  stop "$dir/pid/registry" TERM
  await "containers to end" remove_cgroups
}

dispatch engine
