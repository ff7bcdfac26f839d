#!/usr/bin/env bash
# Train a small, fast model on a large one's translations (Kim and Rush 2016).
# Usage: distil.sh SRC TGT TEACHER SOURCE_TEXT VALID [KEY=VALUE...]
set -euo pipefail
src=$1 tgt=$2 teacher=$3 text=$4 valid=$5
shift 5
pair=data/taught

if [ ! -f "$pair.$tgt" ]; then
  mtkit translate "$text" --model "$teacher" --output "$pair.$tgt"
fi
cp -p "$text" "$pair.$src"

mtkit prepare student --langs "$src-$tgt" --train $pair --valid "$valid"
mtkit train small data=data/student "$@" --out runs/student
mtkit average runs/student
