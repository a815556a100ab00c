"""Sentences, words, stems and numerals, for the pipeline and the client alike. Libraries load when first needed."""
