#!/usr/bin/env bash
# usage: ./launch.sh                               set up, then run the quick start
#        ./launch.sh test [PYTEST ARGUMENTS...]    run the tests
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
is_recent() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; }

find_python() {
  local candidate
  if [[ -n ${PYTHON:-} ]]; then
    is_recent "$PYTHON" || refuse "PYTHON=$PYTHON is not Python 3.11 or later"
    echo "$PYTHON" && return
  fi
  for candidate in python3.12 python3.11 python3 python3.13 python; do
    if is_recent "$candidate"; then echo "$candidate" && return; fi
  done
  refuse "found no Python 3.11 or later; install one, or name it in PYTHON"
}

# pip's own message would not say why it found no pymimir.
name_the_platform() {
  local platform
  platform="$(uname -s) $(uname -m)"
  [[ $platform == "Linux x86_64" || $platform == "Darwin arm64" ]] ||
    say "gnnattn needs pymimir, which has wheels only for x86-64 Linux and arm64 macOS; this is $platform"
}

has_tpu() {
  local device # Google's network and disk adapters have the same PCI vendor as its TPUs.
  for device in /sys/bus/pci/devices/*; do
    if grep -qs 0x1ae0 "$device/vendor" && grep -qsE '0x00(27|56|5e|62|63|6f|76|7c|83)' "$device/device"; then return; fi
  done
  return 1
}

detect_accelerator() {
  if [[ $(nvidia-smi -L 2>/dev/null) == *GPU\ [0-9]* ]]; then echo cuda; elif has_tpu; then echo tpu; else echo cpu; fi
}

# Keeps a sound environment. One that an interrupted installation may have left broken is made again.
make_environment() {
  if [[ ! -e $unfinished ]] && is_recent "$python"; then return; fi
  if [[ ! -e $unfinished && ! -e $venv/pyvenv.cfg && -n $(ls -A "$venv" 2>/dev/null) ]]; then
    refuse "$venv exists and is not a virtual environment"
  fi
  local base
  base=$(find_python)
  say "making $venv"
  mkdir -p "$venv" && touch "$unfinished"
  find "$venv/" -mindepth 1 -maxdepth 1 ! -name .unfinished -exec rm -rf {} +
  "$base" -m venv "$venv" || refuse "$base cannot make a virtual environment; on Debian, install python3-venv"
  rm "$unfinished"
}

is_installed() {
  local name
  for name in "$@"; do [[ $(cat "$venv/.installed-$name" 2>/dev/null) == "$stamp" ]] || return; done
}

# Installs the project with the named extras that are missing, or older than setup.py or the C++. `cpu` is no extra.
install() {
  local name missing=() extras='' status=0
  for name in "$@"; do
    ! is_installed "$name" || continue
    missing+=("$name")
    [[ $name == cpu ]] || extras=${extras:+$extras,}$name
  done
  ((${#missing[@]})) || return 0
  say "installing gnnattn (${missing[*]})"
  touch "$unfinished"
  # Most of pip's time would go to compiling modules that are never imported.
  "$python" -m pip install --quiet --disable-pip-version-check --no-compile --editable "$root${extras:+[$extras]}" >&2 ||
    status=$?
  ((status > 128)) || rm "$unfinished"
  ((status == 0)) || { name_the_platform && return "$status"; }
  for name in "${missing[@]}"; do echo "$stamp" >"$venv/.installed-$name"; done
}

# The tasks of a cluster job all start at once. On NFS a lock needs a file that is open for writing, and macOS has no
# flock command. The lock lasts for as long as this shell keeps the file open.
lock() {
  local locker=$python
  [[ ! -e $unfinished ]] && is_recent "$locker" || locker=$(find_python)
  { mkdir -p "$(dirname -- "$venv")" && exec 9>>"$venv.lock"; } || refuse "cannot write $venv.lock; set GNNATTN_VENV"
  "$locker" -c 'import fcntl; fcntl.flock(9, fcntl.LOCK_EX)' 2>/dev/null ||
    refuse "cannot lock $venv.lock; set GNNATTN_VENV to a folder on a file system that has locks"
}

set_up() (
  trap 'exit 130' INT
  stamp="$root $(cat "$root/setup.py" "$root/pyproject.toml" "$root"/gnnattn/native/*/*.{cpp,h} | cksum)"
  planner=''
  [[ ! $binary =~ ^(label|train|learn|suite|sweep)$ ]] || planner=planner
  if [[ ! -e $unfinished ]] && is_installed "$accelerator" "$@" $planner && is_recent "$python"; then return; fi
  lock
  make_environment
  install "$accelerator" "$@" || { say "the installation failed; run the same command to try again" && exit 1; }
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
