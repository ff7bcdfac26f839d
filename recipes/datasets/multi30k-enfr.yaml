# Multi30k: English image captions with French translations. The test set is test2016.
# By Elliott, Frank, Sima'an and Specia (2016) and Elliott et al. (2017).
# For non-commercial research and education.
langs: en-fr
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
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.fr.gz
    sha256: 622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c
    bytes: 604242
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.en.gz
    sha256: 14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28
    bytes: 21650
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.fr.gz
    sha256: ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9
    bytes: 23001
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.en.gz
    sha256: 611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9
    bytes: 21077
  - url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.fr.gz
    sha256: 6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90
    bytes: 22310

train:
  - {source: train.en.gz, target: train.fr.gz}
valid: {source: val.en.gz, target: val.fr.gz}
test: {source: test_2016_flickr.en.gz, target: test_2016_flickr.fr.gz}
