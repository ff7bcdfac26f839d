#!/usr/bin/env bash
# Learn from text that you have in the target language alone (Sennrich et al. 2016), tagged as a
# machine's output (Caswell et al. 2019).
# Usage: back-translate.sh SRC TGT PARALLEL TARGET_TEXT [KEY=VALUE...]
set -euo pipefail
src=$1 tgt=$2 parallel=$3 text=$4
shift 4
pair=data/synthetic

mtkit prepare reverse --langs "$tgt-$src" --train "$parallel"
mtkit train small data=data/reverse "$@" --out runs/reverse
mtkit average runs/reverse
if ! cmp -s "$text" "$pair.$tgt"; then # the copy shows that this text is done
  mtkit translate "$text" --model runs/reverse --sample --top-k 10 --output "$pair.$src" --force
  cp -f "$text" "$pair.$tgt"
fi

mtkit prepare mixed --langs "$src-$tgt" --train "$parallel" --back-translated $pair --weights 2,1
mtkit train small data=data/mixed "$@" --out runs/mixed
mtkit average runs/mixed
