# A model from scratch, for any corpus: mtkit train auto data=data/mine train.minutes=30
# Its size, batch, rate and regularisation follow from the data, the budget and the device.
auto: true

model:
  # T5's layers, which learn faster than the paper's. Such a model exports as a T5.
  norm: pre
  positions: relative
  norm_type: rms
  biases: false
  gated: true
  activation: swish

train:
  valid_pairs: 1000

average:
  checkpoints: 2

search:
  alpha: 1.0
