# A fixed shape, which trains until validation no longer improves. `student` builds on it.
# For a model of your own, `auto` does better.
model:
  encoder_layers: 3
  decoder_layers: 3
  d_model: 256
  d_ff: 512
  heads: 4
  dropout: 0.2
  norm: pre
  positions: relative
  norm_type: rms
  biases: false
  gated: true
  activation: swish

train:
  steps: 100000
  patience: 5
  batch_tokens: 2048
  lr: 0.005
  warmup: 100
  ema: 0.998  # an early stop comes before the cooldown, and the average makes up for that
  subword_dropout: 0.05
  save_every: 500
  log_every: 50

average:
  checkpoints: 1
  choose: best

search:
  alpha: 1.0
