#!/usr/bin/env bash
# usage: ./launch.sh                               set up, then run the quick start
#        ./launch.sh test [PYTEST ARGUMENTS...]    run the quick tests; -m slow runs the others
#        ./launch.sh BINARY FLAGS...               run `gnnattn BINARY FLAGS...`
#        ./launch.sh --processes=N train FLAGS...  train with N processes on 127.0.0.1
#        ./launch.sh install [EXTRA...]            only set up, with extras from setup.py
#
# PYTHON               the interpreter for a new environment: 3.11 or later
# GNNATTN_VENV         where the environment is; by default .venv beside this script
# GNNATTN_ACCELERATOR  cpu, cuda or tpu; by default it is detected
set -euo pipefail
unset PYTHONDONTWRITEBYTECODE # Modules are compiled when first imported, and would otherwise be at every start.

root=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd -P)
venv=${GNNATTN_VENV:-$root/.venv}
[[ $venv == /* ]] || venv=$PWD/$venv
venv=${venv%/}
python=$venv/bin/python
gnnattn=("$python" -P -m gnnattn.experiments.cli)
unfinished=$venv/.unfinished # Present while the environment is being changed.

say() { echo "launch.sh: $*" >&2; }
refuse() { say "$@" && exit 2; }
is_supported() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }
is_sound() { [[ ! -e $unfinished ]] && is_supported "$python"; }

find_python() {
  local candidate candidates=(python3.12 python3.11 python3 python3.13 python3.14 python)
  [[ -z ${PYTHON:-} ]] || candidates=("$PYTHON")
  for candidate in "${candidates[@]}"; do
    if is_supported "$candidate"; then echo "$candidate" && return; fi
  done
  refuse "gnnattn needs Python 3.11 or later; name such a Python in place of PYTHON=${PYTHON:-}"
}

detect_accelerator() {
  local device tpus='0x00(27|56|5e|62|63|6f|76|7c|83)' # Google's network and disk adapters have the same PCI vendor.
  if [[ $(nvidia-smi -L 2>/dev/null) == *GPU\ [0-9]* ]]; then echo cuda && return; fi
  for device in /sys/bus/pci/devices/*; do
    if grep -qs 0x1ae0 "$device/vendor" && grep -qsE "$tpus" "$device/device"; then echo tpu && return; fi
  done
  echo cpu
}

# Prints those of the named extras that are not installed, or are older than setup.py or the C++. `cpu` is no extra.
missing() {
  local name
  for name in "$@"; do grep -qsxF "$name $stamp" "$venv/.installed" || echo "$name"; done
}

install() {
  local name names extras status=0
  names=$(missing "$@")
  [[ $names ]] || return 0
  extras=$(sed /^cpu$/d <<<"$names" | paste -sd, -)
  say "installing gnnattn${extras:+[$extras]}"
  touch "$unfinished"
  # Most of pip's time would go to compiling modules that are never imported.
  PIP_COMPILE=false "$python" -m pip install --quiet --disable-pip-version-check --no-compile \
    --editable "$root${extras:+[$extras]}" >&2 || status=$?
  ((status > 128)) || rm "$unfinished" # A pip that was killed may have left anything.
  ((status == 0)) || return "$status"
  grep -qsF " $stamp" "$venv/.installed" || : >"$venv/.installed"
  for name in $names; do echo "$name $stamp" >>"$venv/.installed"; done
}

set_up() (
  trap 'exit 130' INT
  stamp=$({ echo "$root" && cat "$root/setup.py" "$root/pyproject.toml" "$root"/gnnattn/native/*/*.{cpp,h}; } | cksum)
  planner=''
  [[ ! $binary =~ ^(label|train|learn|suite|sweep)$ ]] || planner=planner
  if is_sound && [[ -z $(missing "$accelerator" "$@" $planner) ]]; then return; fi

  # A cluster job's tasks all start at once. On NFS a lock needs a file open for writing; macOS has no flock command.
  if is_sound; then base=$python; else base=$(find_python); fi
  mkdir -p "$(dirname -- "$venv")" && exec 9>>"$venv.lock" &&
    "$base" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)' 2>/dev/null ||
    refuse "cannot lock $venv.lock; set GNNATTN_VENV to a folder that you can write and that has locks"

  if ! is_sound; then
    [[ -e $unfinished || -e $venv/pyvenv.cfg || -z $(ls -A "$venv" 2>/dev/null) ]] ||
      refuse "$venv exists and is not a virtual environment"
    [[ -e $unfinished ]] || ! "$python" -c '' 2>/dev/null || refuse "$venv has a Python older than 3.11"
    base=$(find_python)
    say "making $venv"
    mkdir -p "$venv" && touch "$unfinished"
    find "$venv/" -mindepth 1 -maxdepth 1 ! -name .unfinished -exec rm -rf {} +
    "$base" -m venv "$venv" || refuse "$base cannot make a virtual environment; on Debian, install python3-venv"
    rm "$unfinished"
  fi
  if ! install "$accelerator" "$@"; then
    say "the installation failed; run the same command to try again" && exit 1
  fi
  if [[ $planner ]]; then install planner || say "going on without Fast Downward"; fi
)

# Ctrl-C is passed on as SIGTERM, as it also reaches the processes directly and a second one would skip the checkpoint.
train_together() {
  local count=$1 port i pids=() status=0 code deadline=0
  shift
  port=$("$python" -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])')
  trap 'kill -TERM "${pids[@]}" 2>/dev/null || true' INT TERM HUP
  for ((i = 0; i < count; i++)); do
    [[ $accelerator != cuda ]] || export JAX_LOCAL_DEVICE_IDS=$i
    "${gnnattn[@]}" train "$@" --coordinator="127.0.0.1:$port" --num_processes="$count" --process_id="$i" &
    pids+=($!)
  done
  while ((${#pids[@]})); do
    sleep 0.2 || true
    for i in "${!pids[@]}"; do
      if kill -0 "${pids[i]}" 2>/dev/null; then
        ((deadline == 0 || SECONDS < deadline)) || kill -KILL "${pids[i]}" 2>/dev/null || true
        continue
      fi
      code=0
      wait "${pids[i]}" || code=$?
      unset "pids[i]"
      if ((code && !status)); then # The others would wait for this one for ever.
        status=$code deadline=$((SECONDS + 20))
        ((${#pids[@]} == 0)) || kill -TERM "${pids[@]}" 2>/dev/null || true
      fi
    done
  done
  exit "$status"
}

processes=''
if [[ ${1:-} == --processes* ]]; then
  processes=${1#--processes=}
  [[ $processes =~ ^[1-9][0-9]*$ && ${2:-} == train ]] || refuse "usage: ./launch.sh --processes=N train FLAGS..."
  shift
fi
binary=${1:-quickstart}
(($# == 0)) || shift
accelerator=${GNNATTN_ACCELERATOR:-$(detect_accelerator)}
[[ $accelerator =~ ^(cpu|cuda|tpu)$ ]] || refuse "GNNATTN_ACCELERATOR=$accelerator: choose cpu, cuda or tpu"
[[ ${GNNATTN_ACCELERATOR:-} != cpu ]] || export JAX_PLATFORMS=cpu

case $binary in
  install) set_up "$@" ;;
  test)
    set_up test
    cd "$root"
    JAX_PLATFORMS=cpu exec "$python" -m pytest --numprocesses=logical --maxprocesses=2 --dist=loadfile "$@"
    ;;
  *)
    [[ ! $binary =~ ^(-h|--help|help)$ ]] || sed -n '2,10s/^# \{0,1\}//p;11s/.*//p' "$root/launch.sh"
    set_up
    [[ -z $processes ]] || train_together "$processes" "$@"
    exec "${gnnattn[@]}" "$binary" "$@"
    ;;
esac
