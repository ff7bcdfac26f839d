"""The file formats of training data and of documents. No torch."""
