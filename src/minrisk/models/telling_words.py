"""Which of a vocabulary's thousands of words a summary prints."""

import numpy as np

from minrisk.data.schema import Schema

MOST_PRINTED_WORDS = 25


def telling_words(schema: Schema, strength: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """A mask of the terms, without each text's weaker words, and notes that say so."""
    printed, notes = np.ones(len(strength), dtype=bool), []
    for text, terms in zip(schema.texts, schema.word_terms()):
        if len(text.words) > MOST_PRINTED_WORDS:
            printed[terms][np.argsort(-strength[terms], kind="stable")[MOST_PRINTED_WORDS:]] = False
            notes.append(
                f"Of the {len(text.words):,} words in {schema.name(text.position)!r}, only the "
                f"{MOST_PRINTED_WORDS} most telling are printed."
            )
    return printed, notes
