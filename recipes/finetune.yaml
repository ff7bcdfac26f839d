# Go on from a trained model, whose shape and search settings carry over:
#   mtkit train finetune data=data/mine init=runs/big
init: MODEL

train:
  steps: 20000
  patience: 4
  batch_tokens: 2048
  lr: 0.0002  # gentle, for a well-trained model; one that has seen little data takes 0.002
  warmup: 50
  schedule: constant
  cooldown: 0.5
  ema: 0.99
  clip_norm: 1.0
  save_every: 200
  log_every: 25

average:
  checkpoints: 1
  choose: best
