"""Defines the levels: what may happen to a value, from the least strict to the most."""

from typing import Final

# Plain integers, because they are compared for every expectation.
SEND: Final = 0
SHAPE: Final = 1
FINGERPRINT: Final = 2
COUNT: Final = 3
SECRET: Final = 4  # Withheld as under COUNT, because its name says that it is a credential.

LEVELS: Final = {"send": SEND, "shape": SHAPE, "fingerprint": FINGERPRINT, "count": COUNT}
LEVEL_NAMES: Final = (*LEVELS, "count")


def unhashed(level: int) -> int:
    """Gives the level for a value that a reader could guess, such as a row's number.

    Such a value is never fingerprinted, since that would reveal every equal value that is hashed
    under the same key.
    """
    return COUNT if level == FINGERPRINT else level
