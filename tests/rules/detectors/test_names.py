import random
import string
import uuid

import pytest

from convalesce_rules.detectors import Detectors
from convalesce_rules.text.names import Secrecy, kind_announced_by, secrecy
from convalesce_rules.text.randomness import looks_random
from convalesce_rules.text.spans import PERSONAL_KINDS
from tests.rules.detectors.cases import as_json

NAMES = {
    Secrecy.CREDENTIAL: [
        *("password", "PASSWORD", "password_hash", "hashed_password", "passwordHash", "pwd_md5"),
        *("api_key", "apiKey", "API Key", "X-Api-Key", "clientSecret", "Authorization", "db_pass"),
        *("password_x", "password_right", "password.1", "password:1", "user.password", "`pwd`"),
        *("\ufeffpassword", "ï»¿password", "Password (hashed)", "password.hash", "totp_secret"),
        *(
            "refresh_token",
            "IDToken",
            "aws_secret_access_key",
            "private_key_pem",
            "SECRET_KEY_BASE",
        ),
        *("Passwort", "contraseña", "mot_de_passe", "Пароль", "card_cvv", "extra_credential"),
        *("client_secret_v2", "API_KEY_STAGING", "password_backup", "pass_word", "totp_seed"),
        *(
            "GITHUB_PAT",
            "secret_answer",
            "aws_access_key_id",
            "Password__c",
            "PASSWORD_TXT",
            "pswd",
            "pass_hash",
        ),
        *("card_pin", "cvv_code", "backup_codes", "totp_key", "access_token_ciphertext"),
        *("heslo", "SALASANA", "パスワード", "şifre", "ŞİFRE", "jelszo", "mat_khau", "用户密码"),
        *("비밀번호", "ΚΩΔΙΚΟΣ_ΠΡΟΣΒΑΣΗΣ", "senha_usuario", "userLösenord", "รหัสผ่าน", "cardPin"),
        "mailserver_pass",
        "fs.azure.account.key.acct.dfs.core.windows.net",
    ],
    Secrecy.AMBIGUOUS: [
        *("token", "key", "account_key", "session_key", "cookie", "qc_pass", "base_token"),
        *("credentials", "prior_authorization", "paid_token", "client_key", "t.token", "t.key"),
        *("email_signature", "trade_secret", "AccountKey", "api_key_id", "rent_pw"),
        *(
            "API_KEY_OPENAI",
            "PASSWORD_DB",
            "DBT_ENV_SECRET_WAREHOUSE",
            "access_token_eu_west",
            "salt",
        ),
    ],
    Secrecy.ORDINARY: [
        *("password_changed_at", "token_count", "token_type", "has_password", "isSecret", "monkey"),
        *("max_tokens", "prompt_tokens", "primary_key", "customer_key", "sort_key", "bypass"),
        *(
            "secret_name",
            "password_reset_request_id",
            "api_key_status",
            "seed",
            "random_seed",
            "signing_key_id",
            "must_change_password",
            "pin_code",
            "PwC",
            "resenha",
            "senha_alterada_em",
        ),
        *("passenger", "secretary", "author", "api_key_created", "batch_spec_passthrough", ""),
    ],
}


@pytest.mark.parametrize("level", Secrecy)
def test_a_name_is_judged_by_its_end(level):
    assert {name: secrecy(name) for name in NAMES[level]} == dict.fromkeys(NAMES[level], level)


def test_the_quick_test_reports_every_name_that_is_not_ordinary():
    names = [name for level in NAMES.values() for name in level]
    expected = {*NAMES[Secrecy.CREDENTIAL], *NAMES[Secrecy.AMBIGUOUS]}
    assert Detectors().suspects(as_json(dict.fromkeys(names))).values >= expected


@pytest.mark.parametrize(
    "text",
    [
        *("BTC", "1042", "DATA-123", "order_id2024", "ACC-2024-000123", "2024-01-01T10:11:12Z"),
        *("chocolate chip", "customerOrderHistory", "EU2024Q1", "internationalization", "ERC20"),
        *("9223372036854775807", "PA20240012", "ETH-USD-PERP", "feature.checkout.v2.enabled"),
        *(
            "exports/2024/part-0001-3f2a9c1b7d4e8f60.parquet",
            "ann.lee@example.com",
            "SKU-12-XL-RED",
        ),
        *("en_US.UTF-8", "us-east-1a", "MD, PhD, RN", "max_retries_per_5_min", "2024_Q1_EU_B2B"),
        *("USER#1042", "Ann2@example.com", "$1200 net"),
    ],
)
def test_words_and_codes_do_not_look_random(text):
    assert not looks_random(text)


@pytest.mark.parametrize("text", ["S3cr3t-Pw!", "Summer2024!", "Passw0rd#", "P@ssw0rd"])
def test_a_disguised_word_looks_random(text):
    assert looks_random(text)


def test_a_name_may_say_what_kind_of_number_a_column_holds():
    labels = {
        "card": ["card", "Credit Card No.", "ccNum", "pan_x", "payment.cardNumber"],
        "ssn": ["SSN", "employee_ssn", "social_security_number", "soc_sec_num", "SSN__c"],
        "phone": ["phone2", "Tel", "mobile_number", "msisdn", "phone_e164", "contact_number"],
        "": ["card_id", "span", "acc", "businessname", "hotel", "ssn_checked_at"],
    }
    for kind, names in labels.items():
        assert {name: kind_announced_by(name) for name in names} == dict.fromkeys(names, kind)
        found = Detectors(PERSONAL_KINDS).suspects(as_json(dict.fromkeys(names))).values
        assert found == set(names if kind else ())


@pytest.mark.parametrize(
    ("alphabet", "length"),
    [
        ("0123456789abcdef", 16),
        ("0123456789abcdef", 32),
        (string.ascii_letters + string.digits, 16),
        (string.ascii_letters + string.digits + "-_", 22),
        (string.ascii_letters + string.digits + "+/", 40),
        (string.ascii_uppercase + "234567", 20),
        (string.ascii_lowercase + string.digits, 20),
        (string.ascii_letters, 20),
        (string.ascii_lowercase, 32),
    ],
)
def test_generated_text_looks_random(alphabet, length):
    chance = random.Random(1)
    texts = ["".join(chance.choices(alphabet, k=length)) for _ in range(500)]
    assert sum(map(looks_random, texts)) >= 485
    assert looks_random(str(uuid.UUID(int=chance.getrandbits(128))))
