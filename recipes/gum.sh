#!/usr/bin/env bash
# A parser from the open GUM treebank (Zeldes 2017), scored on its dev set. See GUM's LICENSE.txt.
# Usage: gum.sh [KEY=VALUE...]. GUM_URL and GUM_COMMIT name another copy.
set -euo pipefail
url=${GUM_URL:-https://github.com/amir-zeldes/gum}
commit=${GUM_COMMIT:-72ce5ac14978a324c2fd18d49484e65292cbe316}
gum=data/gum-treebank

# The documents that splits.md lists under a heading. GUM blanks out the text of those from Reddit.
documents() {
  git -C $gum show "$commit:splits.md" | tr -d '\r' |
    awk -v heading="$1" '$1 == "##" { inside = $2 == heading } inside && $1 == "*" && $2 !~ /_reddit_/ { print $2 }'
}

if [ ! -f $gum/train.ptb ]; then
  git init --quiet $gum
  git -C $gum fetch --depth 1 "$url" "$commit"
  for split in dev test train; do
    documents $split | while read -r document; do
      git -C $gum show "$commit:const/$document.ptb"
      echo
    done >$gum/partial
    mv $gum/partial $gum/$split.ptb
  done
fi

mtkit prepare gum --trees --train $gum/train.ptb --valid $gum/dev.ptb --test $gum/test.ptb --vocab-size 2000
mtkit train gum "$@"
mtkit evaluate runs/gum --test valid
