#!/usr/bin/env bash
# The paper's WMT14 English-German result. After any failure, run it again: it goes on.
# Usage: [MODEL=base|big] [DATASET=FILE.yaml] wmt14-ende.sh [KEY=VALUE...]
set -euo pipefail
model=${MODEL:-big}
case $model in
  base) paper_bleu=27.3 ;;
  big) paper_bleu=28.4 ;;
  *) echo "MODEL is base or big, not $model." >&2; exit 2 ;;
esac
dataset=${DATASET:-wmt14-ende}
data=data/$(basename "$dataset" .yaml)
run=runs/$model

mtkit prepare "$dataset" --out "$data"
mtkit train "$model" data="$data" "$@" --out "$run"
mtkit average "$run"
mtkit translate "$data/test.en" --model "$run" --no-split --no-protect --output "$run/hyp.de" --force
mtkit score "$run/hyp.de" --ref "$data/test.de" --paper --json > "$run/score.json"
python3 "$(dirname "$0")/report.py" "$run" "$paper_bleu"
