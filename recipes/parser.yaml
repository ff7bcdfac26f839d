# Needs a GPU and the Penn Treebank, and has not run to its end.
# The constituency parser of Vaswani et al. (2017), section 6.3: 4 layers of 1024, else as base.
# The authors tuned dropout and the learning rate on section 22 and do not give their values.
extends: base
data: data/wsj

model:
  encoder_layers: 4
  decoder_layers: 4
  d_model: 1024

search:
  beam: 21
  alpha: 0.3
  extra_length: 300
