import pytest

from convalesce_events.errors import SettingsError, SetupProblem, Unreadable
from convalesce_events.sealing import Keyring, Sealer, generate_keys

PUBLIC, PRIVATE = generate_keys()


def test_old_and_new_keys_both_open():
    pairs = [generate_keys(), generate_keys()]
    keyring = Keyring([private for _, private in pairs])
    for public, _ in pairs:
        sealer = Sealer(public)
        sealed = sealer.seal(b"row value")
        assert b"row value" not in sealed
        assert keyring.unseal(sealer.key_id, sealed) == b"row value"


def test_no_key_at_all_is_a_setup_problem_and_a_strange_key_is_not():
    sealer = Sealer(generate_keys()[0])
    with pytest.raises(SetupProblem, match="CONVALESCE_SEAL_PRIVATE_KEYS"):
        Keyring().unseal(sealer.key_id, sealer.seal(b"x"))
    with pytest.raises(Unreadable, match=sealer.key_id):
        Keyring([PRIVATE]).unseal(sealer.key_id, sealer.seal(b"x"))


def test_a_damaged_box_is_unreadable():
    sealer = Sealer(PUBLIC)
    for damaged in (b"", sealer.seal(b"x")[:-1]):
        with pytest.raises(Unreadable, match="damaged"):
            Keyring([PRIVATE]).unseal(sealer.key_id, damaged)


@pytest.mark.parametrize(
    "text",
    [PRIVATE, PUBLIC[:-1], PUBLIC[:9] + "01"[PUBLIC[9] == "0"] + PUBLIC[10:], "hunter2"],
    ids=["the private key", "cut", "one digit off", "nonsense"],
)
def test_a_key_that_nobody_could_open_is_refused_unquoted(text):
    with pytest.raises(SettingsError, match="CONVALESCE_SEAL_PUBLIC_KEY") as caught:
        Sealer(text)
    assert text not in str(caught.value)
