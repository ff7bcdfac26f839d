# A constituency parser for the GUM treebank, in about half an hour on two cores.
extends: multi30k
data: data/gum

model:
  encoder_layers: 3
  decoder_layers: 3
  d_ff: 384
  heads: 8
  dropout: 0.1
  skip_brackets: true
  # The paper's layers. Skipping brackets needs absolute positions.
  positions: sinusoidal
  norm_type: layer
  biases: true
  gated: false
  activation: relu

train:
  steps: 6000
  minutes: 44
  lr: 0.004
  label_smoothing: 0
  save_every: 1000

average:
  checkpoints: 1

search:
  beam: 5
  alpha: 0.3
  extra_length: 300
