import random
import re
import string

import pytest

from convalesce_rules.detectors import Detectors
from convalesce_rules.detectors.token_formats import FORMATS
from convalesce_rules.text.spans import Syntax
from tests.rules.detectors.cases import as_json
from tests.rules.detectors.corpus import measure, share


def test_secrets_are_hidden_and_ordinary_values_survive():
    shares = {name: share(*classes.values()) for name, classes in measure().items()}
    assert shares["tokens hidden"] >= 0.95
    assert shares["personal cells hidden"] >= 0.9
    assert shares["personal sentences hidden"] >= 0.9
    assert shares["ordinary changed by default"] <= 0.002
    assert shares["ordinary changed with all"] <= 0.01


@pytest.mark.parametrize("frame", ["{}", "use {} now", "SELECT '{}'", "'a\\n{}'"])
def test_every_format_in_the_table_is_masked_whole(frame):
    chance, detectors = random.Random(1), Detectors()
    assert len({token.service for token in FORMATS}) >= 80
    for token in FORMATS:
        marks = re.findall(token.alphabet, string.ascii_lowercase + string.digits)
        before, after = ("".join(chance.choices(marks, k=k)) for k in (token.before, token.after))
        text = frame.format(before + token.marker + (after if len(after) > 1 else "7"))
        for syntax in (Syntax.PROSE, Syntax.SQL):
            assert detectors.mask(text, syntax)[0].replace("\\***", "\\n***") == frame.format("***")
        assert detectors.suspects(as_json([text])).values == {text}
