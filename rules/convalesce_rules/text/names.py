"""Judges a value by the name that it stands under. This is called the name rule.

The end of a name says what it contains: `access_token` is a credential, `token_type` is not. Words
for the value's form may follow, as in `db_password_hash`. The rule is the same for a column, a
key in a dict, a field in decoded text and a word in prose.
"""

from __future__ import annotations

import re
from enum import Enum
from functools import cache, lru_cache

from convalesce_rules.text.randomness import looks_like_a_password, looks_random
from convalesce_rules.text.spans import contains_any, lazy


class Secrecy(Enum):
    """What a name alone says about its values."""

    ORDINARY = "ordinary"
    # An everyday word too, such as `token`: the value or the context must decide.
    AMBIGUOUS = "ambiguous"
    CREDENTIAL = "credential"


class Context(Enum):
    """Where a name and its value stand. It decides what an ambiguous name means."""

    COLUMN = "a table's column, or a key inside one of its cells"
    OPTION = "a setting of a program or a connection"
    META = "a key in what people wrote, such as `meta`"
    PROSE = "a word in running text"

    __hash__ = object.__hash__  # `Enum`'s own is slow, and these are keys of caches.


LONGEST_NAME = 120

# The tables of names. In a pattern, `_` stands for any separator or none, and `\b` starts a word.
CREDENTIAL_NAMES = r"""
    pass(?:_w(?:o?r)?d|_phrase|_code)s? | pwd | pswd? | \b(?:pw|pword|psk|cv[vc](?:_code)?)
  | \bpass_hash | (?:card|atm|user|account)_\bpin | (?:hub|lab|devops|bricks|flake)_\bpat
  | card_security_code | otp_code | secrets? | jwt | creds
  | webhook_url | (?:slack|teams|discord)_webhook
  | recovery_(?:codes?|phrase) | backup_codes | (?:security|secret)_answer | seed_phrase
  | (?:otp|mfa|2fa|wallet)_seed | (?:client|saml)_assertion
  | (?:^|http|proxy|headers?|\bx)_authori[sz]ation
  | (?:basic|proxy|http)_auth(?:_user_info)? | (?:amz|goog|access|oauth)_signature
  | (?: db|database|user|admin|root|login|smtp|mail|ftp|ssh|ssl|key|store|proxy|ldap|sasl|sql|pg
      | postgres|redis|mongo|rabbitmq|snowflake|oracle|default|auth|hashed|server|imap|api
      | wifi|require )_pass
  | (?: access|refresh|auth|api|bearer|session|security|csrf|xsrf|reset|secret|private|personal
      | client|service|admin|login|jwt|sas|aws|azure|github|gitlab|slack|vault|databricks
      | \b(?:id|bot|app|gh|hf|npm|ci) )_token
  | (?: aws|amz|goog(?:le)?|gc[ps]|azure|s3|db|database|extra|api|client|service|account|login
      | application|storage|auth|ssh|smtp|proxy|registry )_credentials?
  | (?: access|api|auth|aws|crypt|cryption|fernet|functions|hmac|ingest|master|private|priv|sas
      | secret|shared|signing|ssh|ssl|tls|symmetric|customer_provided|sse_customer|totp|openai
      | anthropic|datadog|sendgrid|mailgun|pagerduty|service_role|wifi )_keys?(?:_base)?
  | (?:access|aws)_key_id | (?:session|auth|set)_cookie
"""
AMBIGUOUS_NAMES = r"""
    token | cookies? | credentials? | authori[sz]ation | signature | assertion | webhook | hmac
  | http_headers | mnemonic | passkey | \b(?:pass|auth|sig|sas|otp|bearer|salt)
  | (?: ^|account|app|application|client|consumer|integration|licen[cs]e|routing|service|session
      | storage|subscription|admin|deploy|write|developer|activation|azure|google|maps|api|stripe
      | gc[ps]|\b(?:rl|sa) )_key(?:_id)?
"""
# The word for a password in other languages: as ASCII spells it, and in letters beyond ASCII.
ASCII_PASSWORD_WORDS = (
    *("passwort", "kennwort", "wachtwoord", "wagwoord", "losenord", "passord", "adgangskode"),
    *("kodeord", "salasana", "parool", "slaptazodis", "jelszo", "sifre", "parola", "mot de passe"),
    *("contrasena", "contrasenya", "clave de acceso", "senha", "palavra passe", "pasahitza"),
    *("cyfrinair", "heslo", "haslo", "geslo", "lozinka", "zaporka", "fjalekalim", "mat khau"),
    *("kata sandi", "kata laluan", "nenosiri"),
)
PASSWORD_WORDS = (
    *ASCII_PASSWORD_WORDS,
    *("lösenord", "lykilorð", "slaptažodis", "jelszó", "şifre", "contraseña", "hasło", "mật khẩu"),
    *("fjalëkalim", "пароль", "парола", "лозинка", "κωδικός πρόσβασης", "συνθηματικό"),
    *("סיסמה", "סיסמא", "كلمة المرور", "كلمة السر", "رمز عبور", "گذرواژه", "पासवर्ड"),
    *("পাসওয়ার্ড", "รหัสผ่าน", "密码", "密碼", "口令", "密钥", "パスワード", "暗証番号"),
    *("비밀번호", "패스워드"),
)
ASCII_PASSWORD_STEMS = tuple(max(word.split(), key=len) for word in ASCII_PASSWORD_WORDS)
# What may follow a name without changing what it contains.
FORMS = """
    hash(?:ed)?|digest|salt|md5|sha[0-9]*|bcrypt|enc(?:rypted|oded)?|base64|b64|hex|json|pem|info
  | str(?:ing)?|val(?:ue)?|data|content|bytes|plain|clear|cipher|te?xt|raw|header|old|new|current
  | prod(?:uction)?|dev|staging|stg|uat|qa|live|backup|copy|orig(?:inal)?|te?mp|legacy
  | confirm(?:ation)?|ro|rw|x|y|left|right|v?[0-9]{1,2}|\\bc
"""
# These are ambiguous before what they open, as in `API_KEY_OPENAI`.
LEADING_NAMES = "password|secret|api_key|access_(?:key|token)"
# Every English name above contains one of these.
STEMS = (
    *("pass", "pw", "psw", "psk", "secret", "token", "key", "cred", "auth", "cookie", "sig"),
    *("webhook", "headers", "recovery", "backup", "security", "otp", "cvv", "cvc", "seed", "pin"),
    *("hub", "lab", "devops", "bricks", "flake", "sas", "jwt", "assertion", "hmac", "bearer"),
    *("mnemonic", "salt"),
)

# A last word that makes the name a fact about a credential, as in `api_key_status`.
_FACTS = r"""
    ids?|[ug]uid|key|[fs]k|name|label|arn|ref|ur[il]|path|file|version|prefix|hint|by|user|type
  | at|on|date|time\w*|ts|utc|days|age|expir\w+|count|len\w*|stat(?:e|us)|strength|score|policy
  | scopes?|resets?|changes?|attempts|flag|valid|set|\w+ed
"""
# Words that make a name a fact about another column, as in `email_verified`. The list is closed,
# because any other word may be a value of that column, as in `status_married`.
_DESCRIBING_WORDS = """
    ids?|[ug]uid|key|code|type|kind|class|category|group|band|range|bucket|tier|level|rank|score
  | status|source|provider|domain|format|currency|unit|frequency|version|policy|method|reason
  | count|total|len|length|size|days|age|date|time|timestamp|ts|utc|year|month|at|on|by|in|out
  | is|has|last|first|flag|opt|optin|optout|consent|preferences?|notifications?|marketing
  | (?:un)?(?:verified|confirmed|subscribed)|valid|validated|verification|confirmation|checked
  | created|updated|changed|modified|expires|expiry|reset|sent|opened|clicked|bounced?|enabled
  | required|hint|question|attempts|history|strength
"""
# Romance languages say whose password it is after the word, as in `senha_usuario`.
OWNERS = "(?:_(?:del?|do|du))?_(?:usuario|utilisateur|utente|cliente?|admin|acces+o)"
# A name that starts like a flag or a count, as `has_password` and `num_tokens` do.
_FLAG = lazy(r"(?:^|\.)(?:has|is|use|uses|needs?|requires?|must|should|num|total|days|max|min) ")
# These end like a credential's name, and are only ambiguous. After an amount, `pw` is "per week".
_EVERYDAY_PHRASE = lazy(r"(?:trade|top) secret|\b(?:price|rent|cost|wage|pay|income|hours|hrs) pw$")
_AZURE_SETTING = lazy("fs azure (?:account key|sas|account oauth2 client secret) ")
_BETWEEN_WORDS = lazy(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?:[^\w.]|_)+")
_SEPARATOR = lazy(r"(?<=[^\W_])[\W_]")
_DESCRIPTION = lazy(rf"(?x)(?:(?:{_DESCRIBING_WORDS})\d?(?:[ ]|\Z))+")
_WORD_OF_A_NAME = lazy(rf"(?x)[^\W\d]{{1,20}}|\w{{1,3}}|20\d\d|(?:argon|oauth|pbkdf)2|{FORMS}")

# A name that ends in `key` or `id`, perhaps with a join's suffix: `account_key_x`.
_KEY_NAME = lazy(r"(?i)(?:key|id)(?:[\W_]*(?:[xy]|left|right|old|new|hash|\d{1,2}))?\W*$")
# An MD5, SHA-1 or SHA-256 digest, or a UUID.
SURROGATE = "[0-9a-f]{32}(?:[0-9a-f]{8}|[0-9a-f]{32})?|[0-9a-f]{8}(?:-[0-9a-f]{4}){4}[0-9a-f]{8}"
_DIGEST_OR_UUID = lazy(rf"""(?i)[{{'"\\]*(?:{SURROGATE})[}}'"\\]*""")
_END_OF_QUOTED_KEY = lazy("""['"]:""")

# For each kind of personal data: how a name for it ends, and words of which it has one.
_NUMBER = (
    r'(?:[^a-z0-9"]*(?:numbers?|num|nbr|no|nr))?'
    r'(?:[^a-z0-9"]+[cxy]|[^a-z0-9"]*(?:[0-9]|raw|full|clean|e164|home|work))?'
)
_PHONES = ("phone", "mobile", "msisdn", "whatsapp", "telefon")
_PHONE = rf"(?:{'|'.join(_PHONES)})o?|(?:^|[^a-z])(?:tel|fax)|contact.?n(?:o|umber)"
PERSONAL_NAMES = {
    "card": (rf"(?:card|(?:^|[^a-z0-9])(?:cc|pan)){_NUMBER}", "card", "cc", "pan"),
    "ssn": (rf"(?:ssn|social.?security|soc_sec){_NUMBER}", "ssn", "social", "soc_sec"),
    "phone": (f"(?:{_PHONE}){_NUMBER}", *_PHONES, "tel", "fax", "contact"),
}


def is_credential(name: str, value: object, context: Context) -> bool:
    """Tells whether a value is a credential because of its name."""
    level = secrecy(name)
    if level is not Secrecy.AMBIGUOUS:
        return level is Secrecy.CREDENTIAL
    if context is Context.OPTION:
        return True
    if not isinstance(value, str):
        return False
    if context is Context.COLUMN and _DIGEST_OR_UUID().fullmatch(value):
        return not _KEY_NAME().search(name[-LONGEST_NAME:])  # Or else it is a surrogate key.
    if name.lower() == "pass" and looks_like_a_password(value):
        return True
    return looks_random(value) or ("cookie" in name.lower() and "=" in value)


def secrecy(name: str) -> Secrecy:
    """Judges a name alone, whatever its letter case and separators."""
    return _secrecy(name[-LONGEST_NAME:])


def kind_announced_by(name: str) -> str:
    """Gives the kind of personal data that a column of this name contains, or an empty string."""
    return _kind_announced_by(name[-LONGEST_NAME:])


def splits(name: str) -> list[tuple[str, str]]:
    """Gives each way to read a column's name as another column's name and an ending."""
    separators = _SEPARATOR().finditer(name[:LONGEST_NAME])
    return [(name[: each.start()], name[each.end() :]) for each in separators]


def is_description(ending: str) -> bool:
    """Tells whether the ending of a name says something about a column, and so is no value."""
    return len(ending) <= LONGEST_NAME and bool(_DESCRIPTION().fullmatch(_words(ending)))


def is_plain_name(name: str) -> bool:
    """Tells whether a name is made of words in one style, as people write a column's name."""
    is_one_style = name.islower() or name.isupper() or name.istitle()
    return is_one_style and all(map(_WORD_OF_A_NAME().fullmatch, re.split("[_ .]+", name.lower())))


def credential_at_start(name: str) -> str:
    """Gives the credential's name that a column's name starts with, if a value may follow it."""
    for start, ending in splits(name):
        if not start.replace(".", "_").isidentifier():
            break
        if name[len(start)] == "_" and secrecy(start) is Secrecy.CREDENTIAL:
            return "" if is_description(ending) else start
    return ""


def ends_in_a_credential(name: str) -> bool:
    """Tells a name that `get_dummies` made from a credential's column: `password_hunter2`."""
    start = credential_at_start(name) if "_" in name[:LONGEST_NAME] else ""
    return bool(start) and not is_plain_name(name[len(start) + 1 :])


def as_pattern(table: str, separator: str) -> str:
    """Turns one of the tables into a pattern, with `separator` between its words."""
    return "(?:{})".format("".join(table.split()).replace("_", separator))


def without_accents(text: str) -> str:
    if text.isascii():
        return text
    import unicodedata  # Few hosts need it, and each would pay at import.

    letters = unicodedata.normalize("NFD", text)
    return "".join(letter for letter in letters if unicodedata.category(letter)[0] != "M")


@lru_cache(maxsize=4096)
def _secrecy(name: str) -> Secrecy:
    if _is_foreign_password(name):
        return Secrecy.CREDENTIAL
    if not contains_any(name.lower(), STEMS):
        return Secrecy.ORDINARY
    dotted = _words(name)
    if _FLAG().search(dotted):
        return Secrecy.ORDINARY
    words = " ".join(dotted.replace(".", " ").split())
    if _ending(CREDENTIAL_NAMES).search(words) or _AZURE_SETTING().search(words):
        return Secrecy.AMBIGUOUS if _EVERYDAY_PHRASE().search(words) else Secrecy.CREDENTIAL
    if _END_OF_QUOTED_KEY().search(name):  # `"key": 12` is a field with its value.
        return Secrecy.ORDINARY
    last_step = dotted.rpartition(".")[2]
    if _ending(AMBIGUOUS_NAMES).search(words) or last_step in ("key", "key id"):
        return Secrecy.AMBIGUOUS
    return Secrecy.AMBIGUOUS if _leading_name().search(words) else Secrecy.ORDINARY


def _words(name: str) -> str:
    """Splits `db.apiKey_v2` into `db.api key v2`."""
    return _BETWEEN_WORDS().sub(" ", name).lower().strip(" .")


def _is_foreign_password(name: str) -> bool:
    if name.isascii() and not contains_any(name.lower(), ASCII_PASSWORD_STEMS):
        return False
    words = _words(without_accents(name).replace(".", " "))
    return bool(_foreign_password().search(words)) and not _FLAG().search(words)


@cache
def _ending(table: str) -> re.Pattern[str]:
    pattern = as_pattern(f"(?:{table})(?:_(?:{FORMS})){{0,4}}$", " ?")
    return re.compile(pattern.replace(r"\b", "(?<![a-z])"))


@cache
def _leading_name() -> re.Pattern[str]:
    leading, facts = as_pattern(LEADING_NAMES, " ?"), as_pattern(_FACTS, " ?")
    return re.compile(rf"\b{leading} (?!(?:.* )?{facts}$).{{1,32}}$")


@cache
def _foreign_password() -> re.Pattern[str]:
    words = "|".join(without_accents(word).replace(" ", "_") for word in PASSWORD_WORDS)
    # Portuguese has other words that end in `senha`.
    return _ending(f"(?:{words})(?<!desenha)(?<!resenha)(?:{OWNERS})?")


@lru_cache(maxsize=4096)
def _kind_announced_by(name: str) -> str:
    name = name.lower()
    for kind, (ending, *words) in PERSONAL_NAMES.items():
        if contains_any(name, words) and re.search(f"{ending}[^a-z0-9]*$", name):
            return kind
    return ""
