# WMT14 English-German, by the WMT organisers (Bojar et al. 2014).
# Validation is newstest2013. The test set is the full newstest2014, of 3,003 lines.
# Sizes and SHA-256 are those that TensorFlow Datasets records, MD5 those of sacreBLEU.
langs: en-de
vocab_size: 37000

cleaning:
  # A benchmark trains on its published set, and the report tells how that overlaps the test set.
  drop_held_out: false
  similarity_filter: false
  allow_suspect: true
  drop_bad_bytes: true  # crawled text: one bad line must not stop the command
  characters:  # the references have the plain apostrophe, so the model must write that one
    de: {"’": "'"}

downloads:
  - url: https://www.statmt.org/wmt13/training-parallel-europarl-v7.tgz
    sha256: 0224c7c710c8a063dfd893b0cc0830202d61f4c75c17eb8e31836103d27d96e7
    bytes: 657632379
  - url: https://www.statmt.org/wmt13/training-parallel-commoncrawl.tgz
    sha256: c7a74e2ea01ac6c920123108627e35278d4ccb5701e15428ffa34de86fa3a9e5
    bytes: 918311367
  - url: https://www.statmt.org/wmt14/training-parallel-nc-v9.tgz
    sha256: cb8953f292298e6877ae433c98912b927cb0766b303f4540512ddd286c748485
    bytes: 80418416
  - url: https://www.statmt.org/wmt13/test.tgz
    md5: 48eca5d02f637af44e85186847141f67
  - url: https://www.statmt.org/wmt14/test-full.tgz
    md5: a8cd784e006feb32ac6f3d9ec7eb389a

train:
  - archive: training-parallel-europarl-v7.tgz
    source: training/europarl-v7.de-en.en
    target: training/europarl-v7.de-en.de
  - archive: training-parallel-commoncrawl.tgz
    source: commoncrawl.de-en.en
    target: commoncrawl.de-en.de
  - archive: training-parallel-nc-v9.tgz
    source: training/news-commentary-v9.de-en.en
    target: training/news-commentary-v9.de-en.de
valid:
  archive: test.tgz
  source: test/newstest2013-src.en.sgm
  target: test/newstest2013-src.de.sgm
test:
  archive: test-full.tgz
  source: test-full/newstest2014-deen-src.en.sgm
  target: test-full/newstest2014-deen-ref.de.sgm
