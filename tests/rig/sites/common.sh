# shellcheck shell=bash
# Sourced by each server's script, inside the namespaces that `start` made. Starts the scripted model
# and makes the far side's files in $root.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
root=$SITE/root
far_home=/home/worker

python() { "$RELAY_RIG/py/bin/python" -B "$@"; }

# usage: serve NAME COMMAND...
serve() { "${@:2}" </dev/null >"$SITE/$1.log" 2>&1 & }

# usage: await COMMAND...
await() {
  local deadline=$((SECONDS + 240))
  until "$@" >"$SITE/await.log" 2>&1 </dev/null; do
    if ((SECONDS > deadline)); then
      echo "waited in vain for: $*" >&2
      tail -n 20 "$SITE"/*.log >&2
      exit 1
    fi
    sleep 0.1
  done
}

# usage: find_programs NAME...
find_programs() {
  type -P "$@" || { echo "one of $* is missing: run $here/install" >&2 && return 1; }
}

# usage: copy_programs FOLDER NAME...
copy_programs() { find_programs "${@:2}" | xargs cp --remove-destination -t "$1"; }

# usage: link_clients NAME...
link_clients() { find_programs "$@" | xargs ln -s -t "$NEAR/bin"; }

# usage: wrap_client NAME COMMAND...
wrap_client() {
  printf '#!/bin/bash\nexec %s"$@"\n' "$(printf '%q ' "${@:2}")" >"$NEAR/bin/$1"
  chmod +x "$NEAR/bin/$1"
}

# usage: in_far_root COMMAND...
# The command sees only $root, the mounts, and its own processes.
in_far_root() { unshare --mount --pid --fork "$here/enter" "$root" "${mounts[@]}" -- "$@"; }

# A container engine sees this machine's files, and would change its cgroups and kernel settings.
protect_host() {
  local folder
  for folder in /proc/sys/{fs,kernel,vm}; do mount --bind "$folder" "$folder"; done
  findmnt --list --noheadings --output TARGET | grep -vxF -e "$SITE" -e "$NEAR" -e /proc |
    xargs -d '\n' -n 1 mount -o remount,bind,ro
  for folder in /run /var/lib /var/log /var/tmp /dev/shm; do mount -t tmpfs tmpfs "$folder"; done
  # The kernel lets a container mount /proc only if one exists with nothing mounted over it.
  mkdir /run/proc
  mount -t proc proc /run/proc
  mount --make-rshared /
  export TMPDIR=/var/tmp
}

ready() {
  echo ready
  cat >/dev/null
}

# As mounts of their own, these can stay writable when the rest does not.
mount --bind "$SITE" "$SITE"
mount --bind "$NEAR" "$NEAR"
cd "$SITE"

hostname localhost
ip link set lo up
ip address add "$ADDRESS/30" dev uplink
ip link set uplink up

serve model python "$here/../mock_model.py" --address "$ADDRESS" --log "$NEAR/requests.jsonl"

# Each is SOURCE:TARGET, and read-only. The system's other folders may hold the developer's agent CLIs.
libraries=/usr/lib/$(uname -m)-linux-gnu
mounts=("$libraries:$libraries" "$RELAY:/opt/relay/relay" "$RELAY_RIG"/npm:/opt/rig/npm "$RELAY_RIG"/runtime:/opt/rig/runtime)

mkdir -p "$root"/{dev,etc,proc,run,sys,tmp,usr/{bin,sbin,lib},opt/{relay,rig/{npm,runtime}}} "$root"{"$libraries","$far_home"}
chmod 1777 "$root/tmp"
ln -s usr/{bin,lib,lib64} "$root"
# The dynamic loader.
find /usr/lib* -maxdepth 1 -name 'ld-*' -exec cp --no-dereference --parents -t "$root" {} +
touch "$root/opt/relay/relay"
ln -s /opt/relay/relay "$root/usr/bin"
printf '%s\n' "root:x:0:0::$far_home:/bin/bash" "worker:x:1000:1000::$far_home:/bin/bash" >"$root/etc/passwd"
printf '%s\n' root:x:0: worker:x:1000: >"$root/etc/group"
echo '127.0.0.1 localhost' >"$root/etc/hosts"
basename "$0" >"$root/etc/site"

await grep -q http model.log
mapfile -t variables < <(RELAY_RIG=/opt/rig "$here/../configure" "$root$far_home" "$root/usr/bin" "$(cat model.log)")
variables=("${variables[@]//"$root"/}")
# `configure` links the tools, and a link would lead nowhere over there.
mapfile -t tools < <(find "$root/usr/bin" -type l ! -name relay -printf '%f\n')
copy_programs "$root/usr/bin" "${tools[@]}"
