# The Kyoto Free Translation Task (Neubig 2011), from English into Japanese.
extends: kftt-jaen
langs: en-ja

train:
  - archive: kftt-data-1.0.tar.gz
    source: kftt-data-1.0/data/orig/kyoto-train.en
    target: kftt-data-1.0/data/orig/kyoto-train.ja
valid:
  archive: kftt-data-1.0.tar.gz
  source: kftt-data-1.0/data/orig/kyoto-dev.en
  target: kftt-data-1.0/data/orig/kyoto-dev.ja
test:
  archive: kftt-data-1.0.tar.gz
  source: kftt-data-1.0/data/orig/kyoto-test.en
  target: kftt-data-1.0/data/orig/kyoto-test.ja
