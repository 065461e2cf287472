"""Three part-of-speech tag sets, mapped onto twelve coarse tags after Petrov et al. (2012).

Prepositions and subordinators share ADP, since the Penn sets do not tell them apart. Where the
sets disagree, as on "not" or on verb particles, the Penn tags follow Universal Dependencies.
"""

import re
from collections.abc import Callable

# For each coarse tag, a pattern of universal, of Penn Treebank and of Penn historical tags.
# In the historical corpora a few words carry a phrase's label, such as NP, in place of a tag.
_PATTERNS = {
    "NOUN": ("NOUN|PROPN", "NNP?S?", r"(N|NPR|OTHER|ONE)S?\$?|MAN|N[PX]"),
    "VERB": ("VERB|AUX", "VB.?|MD", "(VB|BE|HV|DO)[DINP]?|[VBHD]A[GN]|MD0?"),
    "ADJ": ("ADJ", "JJ[RS]?|AFX", "ADJ[RSP]?|Q[RS]|OTHER|SUCH"),
    "ADV": ("ADV", "RB[RS]?|WRB", r"ADV[RS]?|W?ADV(\+P)?|P\+N|ALSO|ELSE|FP|WARD"),
    "PRON": ("PRON", r"PRP\$?|WP\$?|EX", r"W?PRO\$?(\+NS?)?|Q\+NS?|EX"),
    "DET": ("DET", "[PW]?DT", r"W?D|QP?"),
    "ADP": ("ADP|SCONJ", "IN|RP", "P|C|WQ|FOR|RP"),
    "CONJ": ("C?CONJ", "CC", "CONJ"),
    "NUM": ("NUM", "CD", "NUM|ONE"),
    "PRT": ("PART", "TO|POS", r"TO|NEG|\$"),
    "PUNCT": ("PUNCT", "[.,:]|``|''|-[LR]RB-|HYPH|NFP", "PUNC|[.,'\"]|(OPEN|CLOSE)-PAREN"),
    "X": ("X|SYM|INTJ", "FW|LS|SYM|UH|ADD|GW|XX|[$#]", "X|FW|LS|INTJ|CIPHER"),
}
COARSE_TAGS = tuple(_PATTERNS)


def _matching(tag: str, place: int) -> str | None:
    """Later rows are the narrower ones, and win."""
    found = (
        coarse
        for coarse in reversed(_PATTERNS)
        if re.fullmatch(_PATTERNS[coarse][place], tag.upper())
    )
    return next(found, None)


def _historical(tag: str) -> str | None:
    tag = re.sub(r"[1-9]\d$", "", tag)  # ADV21 and ADV22 are the halves of one adverb.
    return _matching(tag, 2) or _matching(tag.rpartition("+")[2], 2)


TAGSETS: dict[str, Callable[[str], str | None]] = {
    "universal": lambda tag: _matching(tag, 0),
    "penn": lambda tag: _matching(tag.partition("|")[0], 1),
    "historical": _historical,
}
"""Each gives a tag's coarse tag, or nothing for a tag that it does not know."""
