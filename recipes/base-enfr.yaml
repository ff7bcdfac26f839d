# The base model of Vaswani et al. (2017) on WMT14 English-French, to the letter.
extends: base
data: data/wmt14-enfr
