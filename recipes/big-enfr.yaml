# Needs a GPU, and has not run to its end.
# The big model of Vaswani et al. (2017) on WMT14 English-French, to the letter.
extends: big
data: data/wmt14-enfr

model:
  dropout: 0.1
