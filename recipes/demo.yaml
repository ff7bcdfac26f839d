# A tiny model that learns the generated demo grammar in a minute or two on two cores.
data: data/demo

model:
  encoder_layers: 2
  decoder_layers: 2
  d_model: 64
  d_ff: 256
  heads: 4
  dropout: 0.0
  norm: pre

train:
  steps: 1000
  batch_tokens: 700
  noise: 0  # the grammar has no numbers, capitals or typing slips
  optimizer: adam
  weight_decay: 0
  lr: 0.005
  warmup: 100
  save_every: 100
  log_every: 20

average:
  checkpoints: 2
