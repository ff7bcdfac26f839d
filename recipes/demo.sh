#!/usr/bin/env bash
# From text to a score, offline, on text generated from a small grammar.
set -euo pipefail

mtkit prepare demo
mtkit train demo
mtkit evaluate runs/demo

printf '\nGenerated test sentences, none of them seen in training:\n\n'
paste -d '\n' data/demo/test.en runs/demo/translations/test.de /dev/null | sed -n '1,12p'
cat <<'END'
This model knows only the generated words. To try it, or to go on with the README:
  . .venv/bin/activate
  echo "The dog sees a cat." | mtkit translate
END
