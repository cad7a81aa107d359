#!/bin/bash
# Runs once in each pod of a job. The first pod runs the arguments, which start Open MPI, and the others let it in
# over ssh. One key, made from the trial's secret, identifies the pods and is the only way in.
set -eu

if [[ ! -x /usr/sbin/sshd ]]; then
  apt-get update -qq >&2 && apt-get install -qq -y openssh-server >&2
fi
work=$(mktemp -d)
port=$((MASTER_PORT + 1))
ended=/tmp/ended-$PACELINE_JOB_ID

# A P-256 private key in DER is 32 bytes between these two fixed parts.
der=30310201010420${PODS_SECRET}a00a06082a8648ce3d030107
unset PODS_SECRET
(
  umask 077
  echo '-----BEGIN EC PRIVATE KEY-----'
  for ((at = 0; at < ${#der}; at += 2)); do printf %b "\\x${der:at:2}"; done | base64 -w 64
  echo '-----END EC PRIVATE KEY-----'
) >"$work/key"
chmod 600 "$work/key"
ssh-keygen -y -f "$work/key" >"$work/allowed"

if ((NODE_RANK > 0)); then
  # ssh drops the pod's variables. They may hold secrets, so they are read from this process and not from a file.
  cat >"$work/enter" <<END
while IFS= read -rd '' variable; do export "\$variable"; done </proc/$$/environ 2>/dev/null
eval "\$SSH_ORIGINAL_COMMAND"
END
  mkdir -p /run/sshd
  /usr/sbin/sshd -D -e -f /dev/null -p "$port" -h "$work/key" -o "AuthorizedKeysFile=$work/allowed" \
    -o AuthenticationMethods=publickey -o StrictModes=no -o LogLevel=ERROR -o PidFile=none \
    -o "ForceCommand=bash $work/enter" &
  until [[ -e $ended ]]; do
    kill -0 $!
    sleep 0.2
  done
  exit
fi

echo "* $(<"$work/allowed")" >"$work/known"
options=(-F /dev/null -i "$work/key" -p "$port" -o "UserKnownHostsFile=$work/known" -o HostKeyAlias=pod -o BatchMode=yes)
IFS=, read -ra hosts <<<"$PACELINE_HOSTS"
for host in "${hosts[@]:1}"; do
  until ssh -n "${options[@]}" "$host" true 2>"$work/said"; do
    ((SECONDS < 600)) || { cat "$work/said" >&2 && exit 1; }
    sleep 1
  done
done
# Open MPI 4 reads the first line of settings, and the PRRTE that starts Open MPI 5's ranks reads the second.
OMPI_MCA_plm_rsh_args=${options[*]} OMPI_MCA_plm_rsh_no_tree_spawn=1 OMPI_MCA_orte_keep_fqdn_hostnames=1 \
  PRTE_MCA_plm_ssh_args=${options[*]} PRTE_MCA_plm_ssh_no_tree_spawn=1 PRTE_MCA_prte_keep_fqdn_hostnames=1 "$@"
for host in "${hosts[@]:1}"; do ssh -n "${options[@]}" "$host" touch "$ended" || true; done
