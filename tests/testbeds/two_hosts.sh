#!/usr/bin/env bash
# Usage: two_hosts.sh ADDRESS COMMAND...
#
# Runs COMMAND, as root, on two hosts at once, with NODE set to 0 and 1, and fails if either does. The hosts are network
# namespaces that reach only each other. Host 1 knows host 0 as `head`, at 192.0.2.1; on host 0 that name has ADDRESS.
# When host 1 fails, host 0 is stopped.
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin

[[ $$ == 1 ]] || exec unshare --net --mount-proc --pid --kill-child bash "$0" "$@"
address=$1
shift

mount -t tmpfs tmpfs /run
ip netns add other
ip link add near type veth peer name far netns other
ip address add 192.0.2.1/24 dev near
ip -n other address add 192.0.2.2/24 dev far
for link in lo near; do ip link set "$link" up; done
for link in lo far; do ip -n other link set "$link" up; done

write_hosts() { printf '127.0.0.1 localhost %s\n%s head\n192.0.2.2 other\n' "$(hostname)" "$1" >"$2"; }
write_hosts "$address" /run/hosts-0
write_hosts 192.0.2.1 /run/hosts-1
mount --bind /run/hosts-0 /etc/hosts

NODE=0 "$@" &
# shellcheck disable=SC2016
NODE=1 ip netns exec other sh -c 'mount --bind /run/hosts-1 /etc/hosts && exec "$@"' sh "$@"
wait $!
