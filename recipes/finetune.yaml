# Go on from a trained model, whose shape and search settings carry over:
#   mtkit train finetune data=data/mine init=google-t5/t5-small
init: MODEL

train:
  steps: 20000
  patience: 4
  batch_tokens: 512  # so that a quarter of an hour on a CPU makes some hundred updates
  # Muon, weight decay and noise have been measured only from scratch.
  optimizer: adam
  weight_decay: 0
  noise: 0
  lr: 0.0005  # a new language, or a model that has seen little data, takes 0.002
  warmup: 20
  cooldown: 0.5
  ema: 0.99
  save_every: 200
  log_every: 25

average:
  checkpoints: 1
  choose: best
