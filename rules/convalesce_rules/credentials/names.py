"""Which option names announce a credential.

The end of a name says what it holds: `access_token` is a credential, `token_type` is not.
"""

from __future__ import annotations

import re
from enum import Enum
from functools import lru_cache

from convalesce_rules.credentials.spans import lazy, mentions


class Secrecy(Enum):
    NONE = "none"
    # An everyday word too ("unexpected token", "key"): the syntax or the value must confirm it.
    POSSIBLE = "possible"
    CERTAIN = "certain"


LONGEST_NAME = 120

# Every name that `secrecy` flags holds one of these, in lower case.
STEMS = (
    *("pass", "pw", "secret", "token", "key", "cred", "auth", "cookie", "sig", "sas"),
    *("webhook", "jwt", "assertion"),
)

_CERTAIN = lazy(
    r"""(?:
        pass(?:word|wd|phrase|code)s? | pwd | [a-z0-9][_.-](?:pw|pass) | (?:ssl|key|store|db)pass
      | secrets? | credentials? | creds | authorization | cookies? | jwt | assertion
      | [a-z0-9][_.-]?token | (?:amz|goog|access)[_.-]?signature | [a-z0-9][_.-]sas
      | webhook(?:[_.-]?url)? | (?:basic|proxy|http)[_.-]?auth(?:[_.-]user[_.-]info)?
      | (?: access|account|api|app|application|auth|aws|client|consumer|crypt|encryption|functions
          | ingest|integration|licen[cs]e|master|private|routing|sas|secret|service|session|shared
          | signing|ssh|ssl|storage|subscription|symmetric|customer[_.-]?provided|ssecustomer
        )[_.-]?key(?:[_.-]?id)?
    )(?:[_.-]?(?:base64|b64|json|pem|info|string|value|data|content|bytes|\d{1,2}))?$
    | fs\.azure\.(?:account\.key|sas|account\.oauth2\.client\.secret)\.
    """,
    re.VERBOSE,
)
_FLAG = lazy(r"(?:^|\.)(?:has|is|use|uses|needs?|requires?|num|max|min)_")
_POSSIBLE = frozenset({"token", "key", "key_id", "pass", "pw", "auth", "sig", "signature", "sas"})


_SAFE_PARAMETER = lazy(
    r"""(?: host(?:addr|name)?|server|addr(?:ess)?|port|source|dsn|driver|provider|protocol
      | database|db(?:name)?|catalog|schema|dataset|project|warehouse|role|account|instance|cluster
      | service|sid|description|connect_data|odbc_connect|options|mode|type|mech(?:anism)?
      | user(?:name)?|uid|(?:user|client|tenant|project)[_.]?id|^id|name|app|intent|version
      | ssl|tls|encrypt(?:ion)?|security|connection|certificate|sslrootcert|sslcert|ca|cafile
      | authenticat(?:ion|or)|timeout|charset|encoding|(?:time)?zone|language|attrs|binding
      | path|file|dir|location|region|endpoint|suffix|group|set|cache|uri|autocommit
    )$""",
    re.VERBOSE,
)


def is_safe_parameter(name: str) -> bool:
    """Whether a connection parameter says where or how to connect, and so is no credential."""
    return secrecy(name) is Secrecy.NONE and bool(_SAFE_PARAMETER().search(name[-LONGEST_NAME:]))


def is_credential_name(name: str) -> bool:
    return secrecy(name) is Secrecy.CERTAIN


def secrecy(name: str) -> Secrecy:
    return _secrecy(name[-LONGEST_NAME:])


@lru_cache(maxsize=2048)
def _secrecy(name: str) -> Secrecy:
    name = name.lower().strip("-_ ").replace(" ", "_")
    if not mentions(name, STEMS) or _FLAG().search(name):
        return Secrecy.NONE
    # `t.token` is a table's column more often than a dotted option.
    if name in _POSSIBLE or name.endswith(".token"):
        return Secrecy.POSSIBLE
    return Secrecy.CERTAIN if _CERTAIN().search(name) else Secrecy.NONE
