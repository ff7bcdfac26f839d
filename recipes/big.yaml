# Needs a GPU, and has not run to its end.
# The big model of Vaswani et al. (2017) on WMT14 English-German, to the letter.
extends: base

model:
  d_model: 1024
  d_ff: 4096
  heads: 16
  dropout: 0.3

train:
  steps: 300000
  save_every: 6000

average:
  checkpoints: 20
  every: 600  # the paper's ten minutes, at its 1.0 s a step
