# Needs a GPU, and has not run to its end.
# Our advice for millions of pairs. Muon and T5's layers won on Multi30k, and the rest is
# judgement. For a result that compares with the paper, use base or big.
data: data/wmt14-ende

model:
  encoder_layers: 8
  decoder_layers: 4  # search runs the decoder once a piece, and the encoder once a sentence
  d_ff: 1408  # gated, so about as many weights as base's 2048
  norm: pre
  positions: relative
  norm_type: rms
  biases: false
  gated: true
  activation: swish

train:
  steps: 40000
  lr: 0.002
  warmup: 1000
  cooldown: 0.5
  save_every: 1000

average:
  checkpoints: 2
