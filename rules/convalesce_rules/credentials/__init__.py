"""Credential masking for text, SQL, batch specs and other actions' settings."""

from convalesce_rules.credentials.masker import Masker
from convalesce_rules.credentials.names import is_credential_name

__all__ = ["Masker", "is_credential_name"]
