"""From text to text: pipeline, scheduler and the Translator. No torch."""
