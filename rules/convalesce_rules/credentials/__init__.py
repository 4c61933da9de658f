"""Credential masking for text, SQL, batch specs and other actions' settings."""

from convalesce_rules.credentials.masker import Masker

__all__ = ["Masker"]
