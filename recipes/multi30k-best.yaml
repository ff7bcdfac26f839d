# The best Multi30k model that two hours on two cores give. With so many epochs over so few
# pairs, the work is to keep it from over-fitting.
extends: multi30k

model:
  encoder_layers: 4
  decoder_layers: 3
  d_ff: 256
  dropout: 0.2

train:
  steps: 8000
  minutes: 118
  batch_tokens: 3072
  r_drop: 3
  subword_dropout: 0.05
  cooldown: 0.7
  save_every: 200

average:
  checkpoints: 1  # after the cooldown, an average adds nothing

search:
  beam: 10
  alpha: 1.7
