#!/usr/bin/env bash
# Multi30k English-German, scored on test2016. Usage: multi30k.sh [KEY=VALUE...]
# Set MTKIT_MIRROR to a folder with the files to do without the network.
set -euo pipefail
data=data/multi30k-ende
run=runs/multi30k

mtkit prepare multi30k-ende
mtkit train multi30k "$@"
mtkit average $run
mtkit translate $data/test.en --model $run --no-split --output $run/hyp.de --force
mtkit score $run/hyp.de --ref $data/test.de
