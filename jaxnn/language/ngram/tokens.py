"""The tokens that every n-gram has, besides those of its words."""

START, END, FIRST_WORD = 0, 1, 2  # The two ends of a sentence, and then the words.
MARKS = ("<s>", "</s>")  # How START and END are written.
UNKNOWN = "<unk>"  # The word that stands for every OOV word.
