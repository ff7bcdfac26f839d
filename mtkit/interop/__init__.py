"""CTranslate2 and Hugging Face, in and out. Every conversion checks itself."""
