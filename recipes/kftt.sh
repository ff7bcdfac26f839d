#!/usr/bin/env bash
# The Kyoto Free Translation Task, from scratch. Usage: [DATASET=kftt-enja] kftt.sh [KEY=VALUE...]
# Set MTKIT_MIRROR to a folder with the archive to do without the network.
set -euo pipefail
dataset=${DATASET:-kftt-jaen}
name=$(basename "$dataset" .yaml)

mtkit prepare "$dataset"
mtkit train auto data="data/$name" train.minutes=150 "$@" --out "runs/$name"
mtkit evaluate "runs/$name"
