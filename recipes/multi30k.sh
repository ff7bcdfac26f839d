#!/usr/bin/env bash
# Multi30k English-German, scored on test2016. Usage: multi30k.sh [KEY=VALUE...]
# RECIPE=multi30k-best trains longer, for a better model.
# Set MTKIT_MIRROR to a folder with the files to do without the network.
set -euo pipefail
recipe=${RECIPE:-multi30k}

mtkit prepare multi30k-ende
mtkit train "$recipe" "$@"
mtkit evaluate "runs/$recipe" --lowercased
