#!/usr/bin/env bash
# Train a small, fast model on a large one's translations (Kim and Rush 2016).
# Usage: distil.sh SRC TGT TEACHER SOURCE_TEXT VALID [KEY=VALUE...]
set -euo pipefail
src=$1 tgt=$2 teacher=$3 text=$4 valid=$5
shift 5
pair=data/taught # delete these two files for another teacher

if ! cmp -s "$text" "$pair.$src"; then # the copy shows that this text is done
  mtkit translate "$text" --model "$teacher" --output "$pair.$tgt" --force
  cp -f "$text" "$pair.$src"
fi

mtkit prepare student --langs "$src-$tgt" --train $pair --valid "$valid"
mtkit train small data=data/student "$@" --out runs/student
mtkit average runs/student
