"""Signs in to Amazon MSK with IAM, through AWS's own signer. Imported only when it is asked for."""

import os
import re
import threading
import time
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, Optional, TypeVar, cast

from convalesce_events.errors import SettingsError, SetupProblem

Client = TypeVar("Client")

_REUSE_SECONDS = 10
_BROKER_REGION = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.(?:amazonaws\.com|on\.aws)\b")


class MskLogin:
    """Signs the tokens with which librdkafka logs in to MSK."""

    def __init__(self, properties: Mapping[str, str]) -> None:
        if find_spec("aws_msk_iam_sasl_signer") is None:
            raise SettingsError(
                "MSK's IAM login needs AWS's signer: run `pip install 'convalesce-relay[msk]'`"
            )
        # The brokers' own region wins: a client may run in another.
        named = _BROKER_REGION.search(properties["bootstrap.servers"].lower())
        self._region = (
            properties.get("sasl.aws.region")
            or (named and named[1])
            or os.environ.get("AWS_REGION")
            or os.environ.get("AWS_DEFAULT_REGION")
        )
        if not self._region:
            raise SettingsError(
                "the brokers' names do not give MSK's region: set CONVALESCE_KAFKA_SASL_AWS_REGION"
            )
        self._profile = properties.get("sasl.aws.profile")
        self._role = properties.get("sasl.aws.role.arn")
        self._session = properties.get("sasl.aws.role.session.name", "convalesce-relay")
        if self._profile and self._role:
            raise SettingsError(
                "MSK's IAM login has both a profile and a role: keep the role and set AWS_PROFILE"
            )
        self._failure: Optional[str] = None
        self._token, self._reuse_until = ("", 0.0), 0.0

    def start(self, kind: type[Client], config: dict[str, Any]) -> Client:
        """Makes a client that logs in with our tokens.

        confluent-kafka's constructor, once it has built the client, sleeps for whole seconds until
        it has a token, and destroys the client if none comes in ten. So the first token is signed
        beforehand, and the constructor is left to sleep on a thread of its own. Before 2.13 it
        returns at once, and asks for the token in the first `poll`.
        """
        first = [self.token()]
        failures: list[Exception] = []
        client: Any = kind.__new__(kind)

        def give_token(_config: object) -> tuple[str, float]:
            return first.pop() if first else self.token()

        def construct() -> None:
            try:
                client.__init__({**config, "oauth_cb": give_token})
            except Exception as error:
                failures.append(error)

        constructor = threading.Thread(target=construct, daemon=True)
        constructor.start()
        while first and constructor.is_alive():
            time.sleep(0.001)
        if failures:
            raise failures[0]
        if first:
            client.poll(0)
        return cast(Client, client)

    def token(self) -> tuple[str, float]:
        """Gives a token, and when it expires. Signing can take a call to AWS."""
        if time.monotonic() > self._reuse_until:
            self._token = self._sign()
            self._reuse_until = time.monotonic() + _REUSE_SECONDS
        return self._token

    def _sign(self) -> tuple[str, float]:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as Signer  # An optional extra.

        try:
            if self._role:
                signed = Signer.generate_auth_token_from_role_arn(
                    self._region, self._role, self._session
                )
            elif self._profile:
                signed = Signer.generate_auth_token_from_profile(self._region, self._profile)
            else:
                signed = Signer.generate_auth_token(self._region)
        except Exception as error:  # the signer has no one type, and librdkafka drops the cause
            self._failure = type(error).__name__
            raise SetupProblem(self.advice) from None
        self._failure = None
        token, expiry_ms = signed
        return token, expiry_ms / 1000

    @property
    def advice(self) -> str:
        """What to do about a login that failed."""
        if self._failure:
            return (
                f"no AWS credentials could be had for MSK ({self._failure}): "
                "give this process a role, a profile or keys, as for the AWS CLI"
            )
        return f"MSK refused the IAM login for {self._region}: allow it kafka-cluster:Connect"
