# Needs a GPU, and has not run to its end.
# The base model of Vaswani et al. (2017) on WMT14 English-German, to the letter.
data: data/wmt14-ende
seed: 1

model:
  encoder_layers: 6
  decoder_layers: 6
  d_model: 512
  d_ff: 2048
  heads: 8
  dropout: 0.1
  norm: post
  positions: sinusoidal
  activation: relu

train:
  steps: 100000
  batch_tokens: 25000
  label_smoothing: 0.1
  noise: 0
  optimizer: adam
  lr: null
  embedding_lr_scale: 1
  schedule: inverse_sqrt  # d_model^-0.5 * min(step^-0.5, step * warmup^-1.5)
  warmup: 4000
  cooldown: 0
  beta1: 0.9
  beta2: 0.98
  epsilon: 1e-9
  weight_decay: 0
  clip_norm: null
  save_every: 3000
  valid_metric: bleu

average:
  checkpoints: 5
  every: 1500  # the paper's ten minutes, at its 0.4 s a step
  choose: last
  compare: false

search:
  beam: 4
  alpha: 0.6
  extra_length: 50
