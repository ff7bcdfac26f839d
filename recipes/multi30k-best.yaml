# A deeper Multi30k model, which two cores train within an hour. With so many epochs over so few
# pairs, it needs R-Drop to keep it from over-fitting.
extends: multi30k

model:
  encoder_layers: 4
  decoder_layers: 3
  d_ff: 256

train:
  steps: 4500
  minutes: 118
  batch_tokens: 2048
  r_drop: 3
  cooldown: 0.7
  save_every: 300

average:
  checkpoints: 1  # after the cooldown, an average adds nothing

search:
  alpha: 1.4
