# Needs a GPU, and has not run to its end.
# The base model of Vaswani et al. (2017) on WMT14 English-French, to the letter.
extends: base
data: data/wmt14-enfr
