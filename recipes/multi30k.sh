#!/usr/bin/env bash
# Multi30k English-German, scored on test2016. Usage: multi30k.sh [KEY=VALUE...]
# RECIPE=multi30k-best trains longer, for a better model.
# Set MTKIT_MIRROR to a folder with the files to do without the network.
set -euo pipefail
data=data/multi30k-ende
recipe=${RECIPE:-multi30k}
run=runs/$recipe

mtkit prepare multi30k-ende
mtkit train "$recipe" "$@"
mtkit average "$run"
mtkit translate $data/test.en --model "$run" --no-split --no-protect --output "$run/hyp.de" --force
mtkit score "$run/hyp.de" --ref $data/test.de --lowercased
