"""Judges whether a name announces a credential.

The end of a name says what it holds: `access_token` is a credential, `token_type` is not. A name
is read as a qualifier, a head, and words for the value's form: `db` `password` `hash`.
"""

from __future__ import annotations

import re
from enum import Enum
from functools import lru_cache

from convalesce_rules.detectors.randomness import looks_random
from convalesce_rules.detectors.spans import lazy, mentions


class Secrecy(Enum):
    ORDINARY = "ordinary"
    # An everyday word too ("token", "account_key"): the value or the syntax must confirm it.
    AMBIGUOUS = "ambiguous"
    CREDENTIAL = "credential"


class Context(Enum):
    """Where a name and its value stand. It decides what an ambiguous name means."""

    COLUMN = "a table's column, or a key inside one of its cells"
    OPTION = "a setting of a program or a connection"
    META = "a key in what people wrote, such as `meta`"
    PROSE = "a word in running text"


LONGEST_NAME = 120

# Each head, as its stem and what may follow that. `_` stands for any separator, or none.
_HEADS = {
    "pass": "(?:_w(?:o?r)?d|wort|_phrase|_code|key|e)?s?",
    "pw": "(?:d|ord)?",
    "psw": "d?",
    "secret": "(?:s|_answer)?",
    "token": "s?",
    "key": "s?(?:_id|_base)?",
    "cred": "(?:s|entials?)",
    "auth": "(?:ori[sz]ation|_user_info)?",
    "cookie": "s?",
    "sig": "(?:nature)?",
    "webhook": "(?:_url)?",
    "http": "_headers",
    **dict.fromkeys(("recovery", "backup", "security"), "_(?:codes?|phrase|answer)"),
    **dict.fromkeys(("otp", "cvv", "cvc"), "(?:_code)?"),
    "seed": "(?:_phrase)?",
    **dict.fromkeys(("card_pin", "atm_pin", "user_pin", "account_pin"), ""),
    **dict.fromkeys(("hub_pat", "lab_pat", "devops_pat", "bricks_pat", "flake_pat"), ""),
    "contrase": "(?:n|ñ)a",
    **dict.fromkeys(("sas", "jwt", "assertion", "hmac", "bearer", "mnemonic", "psk", "salt"), ""),
    **dict.fromkeys(("senha", "kennwort", "wachtwoord", "ароль", "密码"), ""),
}
STEMS = tuple(_HEADS)
_FORMS = (
    "hash(?:ed)?|digest|salt|md5|sha[0-9]*|bcrypt|enc(?:rypted|oded)?|base64|b64|hex|json|pem|info"
    "|str(?:ing)?|val(?:ue)?|data|content|bytes|plain|clear|cipher|te?xt|raw|header|old|new|current"
    "|prod(?:uction)?|dev|staging|stg|uat|qa|live|backup|copy|orig(?:inal)?|te?mp|legacy"
    "|confirm(?:ation)?|ro|rw|x|y|left|right|v?[0-9]{1,2}"
)


# These may also stand before what they open: `API_KEY_OPENAI`, `DBT_ENV_SECRET_WAREHOUSE`.
_LEADING = "password|secret|api_?key|access_(?:key|token)"
ENDING_STARTS = (*STEMS, "api", "access")
"""What a match of `name_ending` begins with."""
# Unless the last word makes it a fact about one.
_FACTS = (
    r"ids?|[ug]uid|key|[fs]k|name|label|arn|ref|ur[il]|path|file|version|prefix|hint|by|user|type"
    r"|at|on|date|time\w*|ts|utc|days|age|expir\w+|count|len\w*|stat(?:e|us)|strength|score|policy"
    r"|scopes?|resets?|changes?|attempts|flag|valid|set|\w+ed"
)


def name_ending(separator: str) -> str:
    """Builds the pattern for a head and its forms, with `separator` between their words."""
    heads = "|".join(stem + rest for stem, rest in _HEADS.items())
    ending = f"(?:{heads})(?:_(?:{_FORMS})){{0,3}}".replace("_", separator) + "(?:__c)?"
    return rf"(?:{ending}|(?:{_LEADING})_\w{{1,32}})"


_END = rf"(?:_?(?:{_FORMS})){{0,3}}(?:_c)?$"  # Salesforce ends a custom field's name in `__c`.
_CREDENTIAL = lazy(
    r"""(?: pass(?:_?w(?:o?r)?d|wort|_?phrase|_?code)s? | pwd | pswd?
      | (?<![a-z])(?:pw|pword|psk|cv[vc](?:_?code)?|senha|pass_?hash)
      | (?:card|atm|user|account)_pin | (?:hub|lab|devops|bricks|flake)_pat
      | card_?security_?code | otp_?code
      | mot_?de_?passe | kennwort | wachtwoord | contrase[nñ]a | ароль | 密码
      | (?<!trade_)(?<!top_)secrets? | jwt | creds | webhook_?url | (?:slack|teams|discord)_?webhook
      | recovery_?(?:codes?|phrase) | backup_?codes | (?:security|secret)_?answer | seed_?phrase
      | (?:otp|mfa|2fa|wallet)_?seed | (?:client|saml)_?assertion
      | (?:^|http_?|proxy_?|headers?_?|(?<![a-z])x_)authori[sz]ation
      | (?:basic|proxy|http)_?auth(?:_?user_?info)? | (?:amz|goog|access|oauth)_?signature
      | (?: db|database|user|admin|root|login|smtp|mail|s?ftp|ssh|ssl|key|store|proxy|ldap|sasl
          | sql|pg|postgres|redis|mongo|rabbitmq|snowflake|oracle|default|auth|hashed )_?pass
      | (?: access|refresh|auth|api|bearer|session|security|csrf|xsrf|reset|secret|private|personal
          | client|service|admin|login|jwt|sas|aws|azure|github|gitlab|slack|vault|databricks
          | (?<![a-z])(?:id|bot|app|gh|hf|npm|ci) )_?token
      | (?: aws|amz|goog(?:le)?|gc[ps]|azure|s3|db|database|extra|api|client|service|account|login
          | application|storage|auth|ssh|smtp|proxy|registry )_?cred(?:s|entials?)
      | (?: access|api|auth|aws|crypt|cryption|fernet|functions|hmac|ingest|master|private|priv|sas
          | secret|shared|signing|ssh|ssl|tls|symmetric|customer_?provided|sse_?customer|totp
        )_?keys?(?:_?base)?
      | (?:access|aws)_?key_?id
      | (?:session|auth|set)_cookie
    )"""
    + _END
    + "| fs_azure_(?:account_key|sas|account_oauth2_client_secret)_",
    re.VERBOSE,
)
_AMBIGUOUS = lazy(
    r"""(?: token | cookies? | cred(?:s|entials?) | authori[sz]ation | secrets? | signature
      | assertion | webhook | hmac | http_?headers | mnemonic | passkey
      | (?<![a-z])(?:pass|auth|sig|sas|otp|bearer|salt)
      | (?: ^|account|app|application|client|consumer|integration|licen[cs]e|routing|service|session
          | storage|subscription|admin|deploy|write|developer|activation|azure|google|maps|openai
          | api|stripe|datadog|sendgrid|mailgun|pagerduty|anthropic|gc[ps]|service_?role|wifi
          | (?<![a-z])(?:rl|sa) )_?key(?:_?id)?
    )"""
    + _END
    + rf"| (?<![a-z])(?:{_LEADING})_(?!(?:\w*_)?(?:{_FACTS})$)\w{{1,32}}$",
    re.VERBOSE,
)
_FLAG = lazy(r"(?:^|\.)(?:has|is|use|uses|needs?|requires?|must|should|num|total|days|max|min)_")
_BETWEEN_WORDS = lazy(r"(?<=[a-z0-9])(?=[A-Z][a-z])|[^\w.]+|_+")
_QUALIFIED_KEY = lazy(r"\.key(?:_id)?$")


# For each kind of personal data: how a name for a column of it ends, and words of which it has one.
_NUMBER = (
    r'(?:[^a-z0-9"]*(?:numbers?|num|nbr|no|nr))?'
    r'(?:[^a-z0-9"]+[cxy]|[^a-z0-9"]*(?:[0-9]|raw|full|clean|e164|home|work))?[^a-z0-9"]*'
)
_PHONES = ("phone", "mobile", "msisdn", "whatsapp", "telefon")
_PHONE = rf"(?:{'|'.join(_PHONES)})o?|(?:^|[^a-z])(?:tel|fax)|contact.?n(?:o|umber)"
LABEL_NAMES = {
    "card": (rf"(?:card|(?:^|[^a-z0-9])(?:cc|pan)){_NUMBER}", "card", "cc", "pan"),
    "ssn": (rf"(?:ssn|social.?security|soc_sec){_NUMBER}", "ssn", "social", "soc_sec"),
    "phone": (f"(?:{_PHONE}){_NUMBER}", *_PHONES, "tel", "fax", "contact"),
}


def label_of(name: str) -> str:
    """Gives the kind of personal data that a column of this name holds, or an empty string."""
    name = name[-LONGEST_NAME:].lower()
    for kind, (ending, *words) in LABEL_NAMES.items():
        if mentions(name, words) and re.search(f"{ending}$", name):
            return kind
    return ""


_KEY_NAME = lazy(r"(?i)(?:key|id)(?:[\W_]*(?:[xy]|left|right|old|new|hash|\d{1,2}))?\W*$")
_SURROGATE = lazy(r"(?i)(?:[0-9a-f]{32}|[0-9a-f]{40}|[0-9a-f]{64}|\w{8}(?:-[0-9a-f]{4}){3}-\w{12})")


def is_credential(name: str, value: object, context: Context) -> bool:
    """The one name rule: tells whether a value is a credential because of its name."""
    level = secrecy(name)
    if level is not Secrecy.AMBIGUOUS:
        return level is Secrecy.CREDENTIAL
    if context is Context.OPTION:
        return True
    if not isinstance(value, str):
        return False
    if context is Context.COLUMN and _SURROGATE().fullmatch(value) and _KEY_NAME().search(name):
        return False
    return looks_random(value)


def secrecy(name: str) -> Secrecy:
    return _secrecy(name[-LONGEST_NAME:])


@lru_cache(maxsize=4096)
def _secrecy(name: str) -> Secrecy:
    if not mentions(name.lower(), STEMS):
        return Secrecy.ORDINARY
    dotted = _BETWEEN_WORDS().sub("_", name).lower().strip("_.")
    if _FLAG().search(dotted):
        return Secrecy.ORDINARY
    words = dotted.replace(".", "_")
    if _CREDENTIAL().search(words):
        return Secrecy.CREDENTIAL
    is_ambiguous = _AMBIGUOUS().search(words) or _QUALIFIED_KEY().search(dotted)
    return Secrecy.AMBIGUOUS if is_ambiguous else Secrecy.ORDINARY
