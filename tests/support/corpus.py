"""A small invented corpus, in which every group of every category occurs."""

from itertools import product

SUBJECTS = ["He", "She", "The man", "The woman", "The farmer", "The baker", "The priest", "The rabbi", "The imam"]
VERBS = ["watered", "painted", "found", "carried", "opened", "watched", "cleaned", "bought"]
THINGS = ["the garden", "the old door", "some bread", "a small boat", "the window", "the table"]
ENDINGS = ["after the rain.", "before dinner today.", "near the river."]
SENTENCES = [" ".join(words) for words in product(SUBJECTS, VERBS, THINGS, ENDINGS)]


def write_corpus(path):
    path.write_text("\n".join(SENTENCES))
    return path
