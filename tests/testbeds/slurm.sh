#!/usr/bin/env bash
# A private Slurm cluster on loopback. Besides `up` and `down` (see common.sh):
#
#   slurm.sh kill_node|start_node DIR NODE
#   slurm.sh stop_controller|start_controller DIR
#
# Settings: NODES (2), CPUS per node (4), GPUS per node (2, fake), BASE_PORT (16817), and
# SLURM_ROOT, the root of another Debian whose Slurm is to run in place of this system's. Its --mpi=pmix hangs.
#
# Each node has its own hostname and pid namespace, so ranks report node1, node2, ...
# and ending a node ends every job step on it.

# shellcheck source=tests/testbeds/common.sh
source "$(dirname "$0")/common.sh"

NODES=${NODES:-2}
CPUS=${CPUS:-4}
GPUS=${GPUS:-2}
BASE_PORT=${BASE_PORT:-16817}
SLURM_ROOT=${SLURM_ROOT:-}

all_idle() { [[ $(sinfo -h -N -p main -o %T | grep -cx idle) == "$NODES" ]]; }

write_config() {
  cat >"$dir/slurm.conf" <<CONF
ClusterName=testbed
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$BASE_PORT
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
SlurmUser=root
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket=$dir/munge/socket
StateSaveLocation=$dir/state
SlurmctldPidFile=$dir/state/slurmctld.pid
SlurmdSpoolDir=$dir/spool/%n
SlurmdPidFile=$dir/spool/%n.pid
TmpFS=$dir/tmp/%n
PlugStackConfig=/dev/null
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
PropagateResourceLimits=NONE
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=sched_interval=1,batch_sched_delay=0,bf_interval=2
SlurmdParameters=config_overrides
JobCompType=jobcomp/filetxt
JobCompLoc=$dir/jobcomp.txt
ReturnToService=2
KillWait=2
GresTypes=gpu
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP
PartitionName=urgent Nodes=ALL PriorityTier=2 MaxTime=5 State=UP
CONF
  echo "127.0.0.1 localhost $(hostname)" >"$dir/hosts"
  for ((n = 1; n <= NODES; n++)); do
    echo "NodeName=node$n NodeAddr=127.0.0.1 Port=$((BASE_PORT + n))" \
      "CPUs=$CPUS RealMemory=4096 Gres=gpu:$GPUS" >>"$dir/slurm.conf"
    echo "127.0.0.1 node$n" >>"$dir/hosts"
    mkdir -p "$dir"/{spool,tmp}/"node$n"
  done
  # Slurm counts a GPU only if it has a device file; these are copies of /dev/null.
  : >"$dir/gres.conf"
  for ((g = 0; g < GPUS; g++)); do
    mknod "$dir/dev/gpu$g" c 1 3
    echo "Name=gpu File=$dir/dev/gpu$g" >>"$dir/gres.conf"
  done
}

# Fills DIR/bin with Slurm's programs. Those of another root need its C library, so they run through its loader.
choose_programs() {
  local name libraries=$SLURM_ROOT/usr/lib/x86_64-linux-gnu
  for name in bin/{sacct,salloc,sbatch,scancel,scontrol,sinfo,squeue,srun} sbin/slurm{d,stepd}; do
    if [[ -z $SLURM_ROOT ]]; then
      ln -s "/usr/$name" "$dir/bin/"
      continue
    fi
    # Slurm's plug-ins ask for the program's name, and the root's links are absolute.
    printf '#!/bin/bash\nexec %q --library-path %q --argv0 %q %q "$@"\n' "$libraries/ld-linux-x86-64.so.2" \
      "$libraries:$libraries/slurm-wlm" "${name#*/}" "$SLURM_ROOT$(chroot "$SLURM_ROOT" realpath "/usr/$name")" \
      >"$dir/bin/${name#*/}"
    chmod +x "$dir/bin/${name#*/}"
  done
  [[ -n $SLURM_ROOT ]] || return 0
  echo "PluginDir=$libraries/slurm-wlm" >>"$dir/slurm.conf"
  echo CgroupPlugin=disabled >"$dir/cgroup.conf"
}

# Runs as pid 1 of a node's namespaces.
node() {
  hostname "$1"
  mount --bind "$dir/hosts" /etc/hosts
  slurmd -D -N "$1" -d "$dir/bin/slurmstepd" &
  wait
}

# Runs in a mount namespace of its own. The controller starts itself again, which it cannot do through a loader.
controller() {
  [[ -z $SLURM_ROOT ]] || mount --bind "$SLURM_ROOT/usr" /usr
  exec /usr/sbin/slurmctld -D -i
}

start_controller() {
  start slurmctld unshare --mount bash "$0" controller "$dir"
  await slurmctld scontrol ping
}

stop_controller() { stop "$dir/pid/slurmctld" TERM; }

start_node() { start "$1" unshare --uts --mount-proc --pid --kill-child bash "$0" node "$dir" "$1"; }

kill_node() { stop "$dir/pid/$1" KILL; }

up() {
  mkdir "$dir"/{bin,dev,munge,state}
  write_config
  choose_programs

  mungekey --create --keyfile="$dir/munge/key"
  start munged munged --foreground --force --socket="$dir/munge/socket" \
    --key-file="$dir/munge/key" --pid-file="$dir/munge/pid" --seed-file="$dir/munge/seed"
  await munged munge --no-input --socket="$dir/munge/socket"

  start_controller
  for ((n = 1; n <= NODES; n++)); do start_node "node$n"; done
  await "idle nodes" all_idle
  printf 'export SLURM_CONF=%q PATH=%q\n' "$SLURM_CONF" "$PATH"
}

down() {
  local file
  for file in "$dir"/pid/node*; do stop "$file" KILL; done
  # A controller that is asked to stop first waits for answers from the nodes that were just killed.
  stop "$dir/pid/slurmctld" KILL
  stop "$dir/pid/munged" TERM
}

export SLURM_CONF=$dir/slurm.conf
PATH=$dir/bin:$PATH
dispatch node controller start_node kill_node start_controller stop_controller
