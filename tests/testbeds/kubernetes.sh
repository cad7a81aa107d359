#!/usr/bin/env bash
# A Kubernetes cluster that really runs pods (see common.sh). It has the images localhost/busybox
# and localhost/user1000, which differ in their user. Its first node takes more by `ctr-testbed images import -`.
#
# The programs of scripts/packages/conda/kubernetes.txt must be on PATH.
# Settings: NODES (1), GPUS per node (4, fake nvidia.com/gpu and amd.com/gpu).
#
# The cluster lives in its own network, mount and pid namespaces and has no route out.
# The exported PATH starts with a kubectl that enters the network namespace.

# shellcheck source=tests/testbeds/common.sh
source "$(dirname "$0")/common.sh"

NODES=${NODES:-1}
GPUS=${GPUS:-4}
node_ip=10.88.0.1

# make_cgroups NODE
make_cgroups() {
  local root
  if [[ -f /sys/fs/cgroup/cgroup.controllers ]]; then
    mkdir -p "/sys/fs/cgroup/$cgroup/$1"
  else
    for root in /sys/fs/cgroup/*/; do mkdir -p "$root$cgroup/$1"; done
  fi
}

write_config() {
  # One self-signed certificate is the authority, the server and the administrator.
  openssl req -x509 -newkey rsa:2048 -nodes -days 30 -subj /O=system:masters/CN=admin \
    -addext "subjectAltName=IP:127.0.0.1,IP:$node_ip" -keyout "$key" -out "$cert" 2>/dev/null
  cat >"$KUBECONFIG" <<CONF
apiVersion: v1
kind: Config
clusters: [{name: testbed, cluster: {server: "https://127.0.0.1:6443", certificate-authority: "$cert"}}]
users: [{name: admin, user: {client-certificate: "$cert", client-key: "$key"}}]
contexts: [{name: testbed, context: {cluster: testbed, user: admin}}]
current-context: testbed
CONF
  cat >"$dir/Corefile" <<CONF
. {
  bind $node_ip
  kubernetes cluster.local {
    kubeconfig $KUBECONFIG testbed
  }
}
CONF
}

# write_node_config NUMBER. The nodes share an address and a bridge, and differ in their ports and pods' addresses.
write_node_config() {
  local own=$dir/node$1
  mkdir -p "$own/cni"
  # Lowering an OOM score needs CAP_SYS_RESOURCE; here and in the kubelet nothing asks for it.
  cat >"$own/containerd.toml" <<CONF
version = 2
root = "$own/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:latest"
restrict_oom_score_adj = true
disable_apparmor = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$own/cni" }
CONF
  cat >"$own/cni/pods.conflist" <<CONF
{"cniVersion": "1.0.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "isGateway": true,
   "ipam": {"type": "host-local", "subnet": "10.88.0.0/16",
            "rangeStart": "10.88.$1.1", "rangeEnd": "10.88.$1.254"}}]}
CONF
  cat >"$own/kubelet.yaml" <<CONF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $node_ip
port: $((10249 + $1))
healthzPort: 0
authentication: {x509: {clientCAFile: "$cert"}}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
protectKernelDefaults: true
cgroupDriver: cgroupfs
cgroupRoot: /$cgroup/node$1
failCgroupV1: false
failSwapOn: false
oomScoreAdj: 0
makeIPTablesUtilChains: false
resolvConf: ""
clusterDNS: [$node_ip]
clusterDomain: cluster.local
evictionHard: {memory.available: 100Mi}
imageGCHighThresholdPercent: 100
nodeStatusUpdateFrequency: 2s
podLogsDir: $dir/log/pods-of-node$1
CONF
}

# make_image NAME COMMAND_JSON [USER]: a docker-archive of busybox, made without any engine.
make_image() {
  local work=$dir/images
  if [[ ! -f $work/layer.tar ]]; then
    make_busybox_root "$work/root"
    tar -C "$work/root" -cf "$work/layer.tar" .
  fi
  cat >"$work/config.json" <<CONF
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Env": ["PATH=/bin"], "Cmd": $2, "User": "${3:-}"},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <"$work/layer.tar" | cut -c1-64)"]}}
CONF
  cat >"$work/manifest.json" <<CONF
[{"Config": "config.json", "RepoTags": ["localhost/$1:latest"], "Layers": ["layer.tar"]}]
CONF
  tar -C "$work" -cf "$work/$1.tar" manifest.json config.json layer.tar
}

write_clients() {
  local pid
  read -r pid _ <"$dir/pid/cluster"
  printf '#!/bin/bash\nexec nsenter --target %s --net %q --cache-dir=%q "$@"\n' \
    "$pid" "$(command -v kubectl)" "$dir/cache" >"$dir/bin/kubectl"
  printf '#!/bin/bash\nexec nsenter --target %s --net --mount ctr --namespace k8s.io "$@"\n' \
    "$pid" >"$dir/bin/ctr-testbed"
  chmod +x "$dir"/bin/*
}

# Each node but the first runs this in a mount namespace of its own.
node() {
  local path image own=$dir/$1
  if [[ $1 != node1 ]]; then
    for path in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$path"; done
    mount --make-rshared /
  fi
  containerd --config "$own/containerd.toml" >"$dir/log/containerd-$1.log" 2>&1 &
  for image in pause busybox user1000; do
    await containerd ctr --namespace k8s.io images import "$dir/images/$image.tar"
  done
  await kube-apiserver kubectl --cache-dir="$dir/cache" get --raw /readyz
  kubelet --kubeconfig="$KUBECONFIG" --config="$own/kubelet.yaml" --root-dir="$own/kubelet" \
    --volume-plugin-dir="$dir/volume-plugins" --hostname-override="$1" --node-ip="$node_ip" \
    >"$dir/log/kubelet-$1.log" 2>&1 &
  wait
}

# Runs as pid 1 of the cluster's namespaces; everything it starts ends with it.
cluster() {
  local path setting log=$dir/log
  ip link set lo up
  ip link add pods type bridge
  ip addr add "$node_ip/16" dev pods
  ip link set pods up
  # The kubelet and containerd have fixed paths in these folders.
  for path in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$path"; done
  # The kubelet would set these for the whole machine; give it private copies instead.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    path=$(mktemp -p /run)
    echo "${setting#*=}" >"$path"
    mount --bind "$path" "/proc/sys/${setting%=*}"
  done
  mount --make-rshared /
  touch "$dir/isolated"

  etcd --data-dir="$dir/etcd" --listen-client-urls=http://127.0.0.1:2379 \
    --advertise-client-urls=http://127.0.0.1:2379 >"$log/etcd.log" 2>&1 &
  node node1 &
  for ((n = 2; n <= NODES; n++)); do unshare --mount bash "$0" node "$dir" "node$n" & done
  kube-apiserver --etcd-servers=http://127.0.0.1:2379 --bind-address=127.0.0.1 \
    --advertise-address="$node_ip" --service-cluster-ip-range=10.89.0.0/24 \
    --tls-cert-file="$cert" --tls-private-key-file="$key" --client-ca-file="$cert" \
    --kubelet-client-certificate="$cert" --kubelet-client-key="$key" \
    --kubelet-preferred-address-types=InternalIP --authorization-mode=RBAC \
    --feature-gates=SizeBasedListCostEstimate=false \
    --service-account-issuer=testbed --service-account-key-file="$cert" \
    --service-account-signing-key-file="$key" >"$log/apiserver.log" 2>&1 &

  await kube-apiserver kubectl --cache-dir="$dir/cache" get --raw /readyz

  kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
    --service-account-private-key-file="$key" --root-ca-file="$cert" \
    --flex-volume-plugin-dir="$dir/volume-plugins" >"$log/controller-manager.log" 2>&1 &
  kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0 \
    >"$log/scheduler.log" 2>&1 &
  coredns -conf "$dir/Corefile" >"$log/coredns.log" 2>&1 &
  wait
}

schedulable() {
  [[ $(kubectl get node "$1" \
    -o 'jsonpath={.status.conditions[?(@.type=="Ready")].status}{.spec.taints}') == True ]]
}

up() {
  local tool
  for tool in etcd kube-apiserver kubelet kubectl coredns containerd; do
    command -v "$tool" >/dev/null || die "$tool is not on PATH"
  done
  mkdir "$dir/bin"
  write_config
  make_image pause '["sh", "-c", "trap exit TERM; sleep inf & wait"]'
  make_image busybox '["sh"]'
  make_image user1000 '["sh"]' 1000
  for ((n = 1; n <= NODES; n++)); do
    write_node_config "$n"
    make_cgroups "node$n"
  done
  start cluster unshare --net --mount-proc --pid --kill-child bash "$0" cluster "$dir"
  await namespaces test -f "$dir/isolated"
  write_clients
  PATH=$dir/bin:$PATH
  hash -r

  await "the default service account" kubectl get serviceaccount default
  local gpus="{\"nvidia.com/gpu\": \"$GPUS\", \"amd.com/gpu\": \"$GPUS\"}"
  for ((n = 1; n <= NODES; n++)); do
    await "node$n" schedulable "node$n"
    kubectl patch node "node$n" --subresource=status --type=merge \
      -p "{\"status\": {\"capacity\": $gpus, \"allocatable\": $gpus}}" >/dev/null
  done
  printf "export KUBECONFIG=%q\nexport PATH=%q:\$PATH\n" "$KUBECONFIG" "$dir/bin"
}

down() {
  rm -f "$dir"/bin/{kubectl,ctr-testbed}
  stop "$dir/pid/cluster" KILL
  await "pods to end" remove_cgroups
}

cert=$dir/admin.crt
key=$dir/admin.key
export KUBECONFIG=$dir/kubeconfig
dispatch cluster node
