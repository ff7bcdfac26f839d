# Multi30k: English image captions with German translations. The test set is test2016.
# By Elliott, Frank, Sima'an and Specia (2016).
# For non-commercial research and education.
langs: en-de
vocab_size: 8000

cleaning:
  # A benchmark trains on its published set, and the report tells how that overlaps the test set.
  drop_held_out: false
  similarity_filter: false
  allow_suspect: true

downloads:
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.en.gz
    sha256: d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f
    bytes: 568929
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.de.gz
    sha256: 726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6
    bytes: 637044
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.en.gz
    sha256: 14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28
    bytes: 21650
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.de.gz
    sha256: f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a
    bytes: 24681
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.en.gz
    sha256: 611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9
    bytes: 21077
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.de.gz
    sha256: 9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8
    bytes: 22890

train:
  - {source: train.en.gz, target: train.de.gz}
valid: {source: val.en.gz, target: val.de.gz}
test: {source: test_2016_flickr.en.gz, target: test_2016_flickr.de.gz}
