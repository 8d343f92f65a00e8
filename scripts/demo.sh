#!/usr/bin/env bash
# Loads one thread-per-connection server twice, natively and preloaded, and compares the two.
set -euo pipefail
export LC_ALL=C

if (($# != 2)) || [[ ! -f $1 || ! -d $2 ]]; then
  echo "usage: $0 LIBRARY PROGRAM_DIRECTORY (make demo builds both and runs this)" >&2
  exit 2
fi
library=$1 programs=$2
readonly wanted_connections=10000 seconds=3 spare_descriptors=64
connections=$wanted_connections limited_by='' server=''
declare -A figures

# fit ROOM WHY
fit() {
  if (($1 < connections)); then connections=$1 limited_by=$2; fi
}

# The native server needs a descriptor and a kernel thread for each connection.
fit_to_limits() {
  local limit group=''
  ulimit -Sn "$(ulimit -Hn)"
  fit $(($(ulimit -n) - spare_descriptors)) "the descriptor limit (ulimit -Hn) is $(ulimit -n)"
  limit=$(ulimit -u)
  if [[ $limit != unlimited ]]; then fit $((limit / 2)) "the thread limit (ulimit -u) is $limit"; fi
  if [[ $(</proc/self/cgroup) =~ 0::(.*) ]]; then group=${BASH_REMATCH[1]}/; fi
  while [[ $group == */* ]]; do
    group=${group%/*}
    if read -r limit 2>/dev/null <"/sys/fs/cgroup$group/pids.max" && [[ $limit != max ]]; then
      fit $((limit / 2)) "the cgroup's task limit is $limit"
    fi
  done
  if ((connections < 1)); then
    echo "demo: no room for a connection: $limited_by" >&2
    exit 1
  fi
}

stop_server() {
  if [[ $server ]]; then
    kill "$server" 2>/dev/null || true
    wait "$server" 2>/dev/null || true
    server=''
  fi
}
trap stop_server EXIT

# measure SIDE [VARIABLE=VALUE]
measure() {
  local side=$1 port output line
  exec 3< <(exec "$programs/tools/on-cpu" first env "${@:2}" "$programs/servers/threads" echo 1024)
  server=$!
  if ! read -r -t 10 -u 3 port ||
    ! output=$("$programs/tools/on-cpu" last "$programs/tools/load" --port "$port" --pid "$server" \
      --connections "$connections" --ms $((seconds * 1000)) ${spin:+--spin}); then
    echo "demo: the $side run failed" >&2
    exit 1
  fi
  stop_server
  for line in $output; do figures[$side.${line%=*}]=${line#*=}; done
}

# row LABEL FIGURE FORMAT [EXPONENT]
row() {
  printf "%-26s %12$3 %12$3\n" "$1" "${figures[native.$2]}${4-}" "${figures[eastio.$2]}${4-}"
}

fit_to_limits
echo "One echo server with a thread per connection (bench/servers/threads.c), $connections connections."
if [[ $limited_by ]]; then echo "That is fewer than $wanted_connections, because $limited_by."; fi
if (($(nproc) > 1)); then
  spin=yes
  echo "The server has one CPU and the load another. Every reply is checked."
else
  spin=''
  echo "The server and the load share the only CPU. Every reply is checked."
fi
echo "[1/2] $seconds s of load on kernel threads ..."
measure native
echo "[2/2] $seconds s of load on the same binary with LD_PRELOAD=$library ..."
measure eastio "LD_PRELOAD=$library"

printf '\n%-26s %12s %12s\n' '' native eastio
row 'requests/s' per_second .0f
row 'CPU per request, us' cpu_us .2f
row 'p99 latency, ms' p99_us .1f e-3
row 'kernel threads' kernel_threads d
row "memory with kernel's, MB" memory_kb .1f e-3
