"""From text to text: segmenter, scheduler and the Translator. No torch."""
