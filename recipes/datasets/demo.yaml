# Generated text: English and German from the small grammar in mtkit/data/demo.py.
# It shows that the pipeline works, and says nothing about real translation.
langs: en-de
vocab_size: 800
generator: demo
cleaning:
  similarity_filter: false

train:
  - {source: train.en, target: train.de}
valid: {source: valid.en, target: valid.de}
test: {source: test.en, target: test.de}
