#!/usr/bin/env bash
# The paper's WMT14 results. After any failure, run it again: it goes on.
# Usage: [MODEL=base|big] [DATASET=FILE.yaml] wmt14.sh ende|enfr [KEY=VALUE...] [--dry-run] [--out DIR]
set -euo pipefail
pair=$1
shift
case ${MODEL:=big}-$pair in
  base-ende | big-ende) recipe=$MODEL ;;
  base-enfr | big-enfr) recipe=$MODEL-enfr ;;
  *) echo "MODEL is base or big, and the pair is ende or enfr." >&2; exit 2 ;;
esac
dataset=${DATASET:-wmt14-$pair}
data=data/$(basename "$dataset" .yaml)

# Each seed has a run of its own, so that several can train at once.
run=runs/$recipe out='' dry_run='' overrides=()
while (($#)); do
  case $1 in
    --out) shift; out=$1 ;;
    --out=*) out=${1#*=} ;;
    *) overrides+=("$1") ;;
  esac
  case $1 in
    seed=1) ;;
    seed=*) run=runs/$recipe-seed${1#*=} ;;
    --dry-run) dry_run=yes ;;
  esac
  shift
done
run=${out:-$run}

mkdir -p data
flock "data/.$(basename "$data").lock" mtkit prepare "$dataset" --out "$data"  # the other seeds wait
mtkit train "$recipe" data="$data" "${overrides[@]}" --out "$run"
[ "$dry_run" ] || python3 "$(dirname "$0")/report.py" "$run" "$recipe" "$dataset"
