# A usable Multi30k model within a quarter of an hour on two cores.
data: data/multi30k-ende

model:
  encoder_layers: 3
  decoder_layers: 2
  d_model: 128
  d_ff: 352
  heads: 4
  dropout: 0.15
  norm: pre
  # T5's layers, which learn faster than the paper's. Such a model exports as a T5.
  positions: relative
  norm_type: rms
  biases: false
  gated: true
  activation: swish

train:
  steps: 12000  # a fast machine ends here,
  minutes: 14  # and a slow one here; the schedule fits itself to either
  batch_tokens: 1536
  lr: 0.008
  warmup: 100
  save_every: 400
  log_every: 25

average:
  checkpoints: 2

search:
  beam: 5
  alpha: 1.0
  extra_length: 20  # ample for captions, and search can rule out long outputs sooner
