# The Kyoto Free Translation Task (Neubig 2011): Japanese Wikipedia's articles on Kyoto, translated
# into English by NICT. CC BY-SA 3.0.
langs: ja-en
vocab_size: 30000  # in a run of half an hour, this beats the default of 14,000

cleaning:
  # A benchmark trains on its published set, and the report tells how that overlaps the test set.
  drop_held_out: false
  similarity_filter: false
  allow_suspect: true

downloads:
  - url: https://www.phontron.com/kftt/download/kftt-data-1.0.tar.gz
    sha256: fcfcaa670d6d59aa691b0e909c0d7c393852dd2fb1d6310fda9b3282dc6d1638
    bytes: 99246893

train:
  - archive: kftt-data-1.0.tar.gz
    source: kftt-data-1.0/data/orig/kyoto-train.ja
    target: kftt-data-1.0/data/orig/kyoto-train.en
valid:
  archive: kftt-data-1.0.tar.gz
  source: kftt-data-1.0/data/orig/kyoto-dev.ja
  target: kftt-data-1.0/data/orig/kyoto-dev.en
test:
  archive: kftt-data-1.0.tar.gz
  source: kftt-data-1.0/data/orig/kyoto-test.ja
  target: kftt-data-1.0/data/orig/kyoto-test.en
