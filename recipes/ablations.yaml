# The base of Table 3, scaled down for Multi30k on a CPU: half the layers, an eighth of the width.
extends: multi30k

model:
  encoder_layers: 3
  decoder_layers: 3
  d_model: 64
  d_ff: 256
  heads: 8
  dropout: 0.1
  # The paper's layers, which the table varies.
  positions: sinusoidal
  norm_type: layer
  biases: true
  gated: false
  activation: relu

train:
  steps: 600
  minutes: null  # every row gets the same updates
  batch_tokens: 1024
  noise: 0
  lr: 0.012
  warmup: 50
  save_every: 10000

search:
  beam: 4
  alpha: 0.6
