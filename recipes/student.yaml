# A small model for `mtkit distil`, made for greedy search with --fast.
extends: small

model:
  encoder_layers: 3
  decoder_layers: 1  # search runs the decoder once a piece, and the encoder once a sentence
  d_model: 128
  d_ff: 352
  dropout: 0.05  # a teacher's translations are regular, and there can be as many as you like

train:
  lr: 0.006
  label_smoothing: 0
  subword_dropout: 0
  save_every: 1000
