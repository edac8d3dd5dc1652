# Process 1 of a lab's namespaces: sets them up, and runs "$@". It starts in the lab's own folder on the stage.
# shellcheck shell=sh
set -eu
hostname lab
mkdir dev var-lib var-log tmp

# A /dev with no device that could change the host. The kubelet insists on a kmsg.
mount -t tmpfs -o mode=755 tmpfs dev
mkdir dev/net dev/pts dev/shm
touch dev/kmsg dev/net/tun
for device in null zero full random urandom tty; do
  touch dev/$device
  mount --bind /dev/$device dev/$device
done
mount --bind ../tun dev/net/tun
mount -t devpts -o newinstance,ptmxmode=666 devpts dev/pts
ln -s pts/ptmx dev/ptmx
ln -s /proc/self/fd dev/fd
mount --rbind dev /dev

mount -t tmpfs -o mode=755 tmpfs /run
mount --bind var-lib /var/lib
mount --bind var-log /var/log
# tailscaled would take these for signs of a cloud, and look for its metadata.
[ ! -d /sys/class/dmi ] || mount -t tmpfs tmpfs /sys/class/dmi

echo "nameserver $LAB_NODE" > resolv.conf
printf '127.0.0.1 localhost\n%s lab %s\n' "$LAB_NODE" "$LAB_LOGIN_HOST" > hosts
# It may be a link into the /run that is now hidden.
[ -e /etc/resolv.conf ] || install -D /dev/null "$(readlink -m /etc/resolv.conf)"
mount --bind resolv.conf /etc/resolv.conf
mount --bind hosts /etc/hosts
mount --make-rshared /

# No default route. A bridge with no address of its own would change it as Pods come and go.
ip link set lo up
ip link add cni0 address 02:00:00:00:00:01 up type bridge
ip address add "$LAB_NODE/$LAB_NODE_PREFIX" dev cni0
ip route add "$LAB_SERVICE_RANGE" dev cni0
echo 1 > /proc/sys/net/ipv4/ip_forward

if [ -n "${LAB_NODE_V6-}" ]; then
  printf '%s %s\n' "$LAB_NODE_V6" "$LAB_LOGIN_HOST" >> hosts
  ip address add "$LAB_NODE_V6/64" dev cni0 nodad
  ip route add "$LAB_SERVICE_RANGE_V6" dev cni0
  echo 1 > /proc/sys/net/ipv6/conf/all/forwarding
  # kube-proxy serves IPv6 if it finds these.
  mkdir bin
  for name in ip6tables ip6tables-save ip6tables-restore; do
    ln -s ../../bin/xtables-nft-multi bin/$name
  done
fi

# Not exec: while this shell waits, it reaps the orphans that containerd leaves.
"$@"
exit
