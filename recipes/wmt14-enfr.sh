#!/usr/bin/env bash
# The paper's WMT14 English-French result. After any failure, run it again: it goes on.
# Usage: [MODEL=base|big] [DATASET=FILE.yaml] wmt14-enfr.sh [KEY=VALUE...]
set -euo pipefail
model=${MODEL:-big}
case $model in
  base) paper_bleu=38.1 ;;
  big) paper_bleu=41.0 ;;
  *) echo "MODEL is base or big, not $model." >&2; exit 2 ;;
esac
dataset=${DATASET:-wmt14-enfr}
data=data/$(basename "$dataset" .yaml)
run=runs/$model-enfr

mtkit prepare "$dataset" --out "$data"
mtkit train "$model-enfr" data="$data" "$@" --out "$run"
mtkit average "$run"
mtkit translate "$data/test.en" --model "$run" --no-split --no-protect --output "$run/hyp.fr" --force
mtkit score "$run/hyp.fr" --ref "$data/test.fr" --paper --json > "$run/score.json"
python3 "$(dirname "$0")/report.py" "$run" "$paper_bleu"
