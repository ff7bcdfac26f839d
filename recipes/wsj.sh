#!/usr/bin/env bash
# The paper's parser on your copy of the Penn Treebank: sections 2 to 21, 22 to validate, 23 to test.
# Usage: wsj.sh PARSED/MRG/WSJ [KEY=VALUE...]
# With TEXT=FILE, tokenised sentences one a line, that parser then parses the text, and a second one
# learns from both (the paper's semi-supervised setting).
set -euo pipefail
wsj=$1
shift
sections=(--valid "$wsj/22" --test "$wsj/23" --train "$wsj"/0{2..9} "$wsj"/{10..21})

finish() {
  local data=data/$1 run=runs/$1
  shift
  mtkit train parser "data=$data" "$@" --out "$run"
  mtkit evaluate "$run"
}

mtkit prepare wsj --trees --vocab-size 16000 "${sections[@]}"
finish wsj "$@"

if [ -n "${TEXT:-}" ]; then
  parsed=data/parsed.trees
  [ $parsed -nt "$TEXT" ] || mtkit translate "$TEXT" --model runs/wsj --beam 4 --output $parsed --force
  mtkit prepare wsj-semi --trees --vocab-size 32000 "${sections[@]}" $parsed
  finish wsj-semi "$@"
fi
