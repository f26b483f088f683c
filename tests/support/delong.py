"""DeLong's variance, directly from every pair of a positive and a negative row."""


def _placements(y, s):
    wins = (s[y][:, None] > s[~y]) + 0.5 * (s[y][:, None] == s[~y])
    return wins.mean(axis=1), wins.mean(axis=0)


def delong(y, s, other=None):
    """The AUC of `s`, less that of `other`, with the variance from each class."""
    parts = _placements(y, s)
    if other is not None:
        parts = [a - b for a, b in zip(parts, _placements(y, other), strict=True)]
    return parts[0].mean(), [part.var(ddof=1) / len(part) for part in parts]
