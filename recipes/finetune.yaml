# Go on from a trained model, whose shape and search settings carry over:
#   mtkit train finetune data=data/mine init=google-t5/t5-small
# The rates and the length of the run follow from that model and the data.
init: MODEL
auto: true

train:
  patience: 4
  # Muon, weight decay and noise have been measured only from scratch.
  optimizer: adam
  weight_decay: 0
  noise: 0
  cooldown: 0.5
  ema: 0.99
  valid_pairs: 500
  log_every: 25

average:
  checkpoints: 1
  choose: best
  keep_gain: 0.9
