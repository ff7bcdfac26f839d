"""Published models in; CTranslate2 and Hugging Face out."""
