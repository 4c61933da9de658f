"""Translates the Java client's properties into librdkafka's, or ignores or refuses them."""

import re
import textwrap
from collections.abc import Collection, Iterator, Mapping

from convalesce_events.errors import SettingsError
from convalesce_events.kafka.properties_file import Property

_RENAMED = {
    "max.request.size": "message.max.bytes",
    "fetch.max.wait.ms": "fetch.wait.max.ms",
    "ssl.truststore.certificates": "ssl.ca.pem",
    "ssl.keystore.certificate.chain": "ssl.certificate.pem",
    "ssl.keystore.key": "ssl.key.pem",
    "sasl.oauthbearer.assertion.template.file": "sasl.oauthbearer.assertion.jwt.template.file",
    "sasl.oauthbearer.client.credentials.client.id": "sasl.oauthbearer.client.id",
    "sasl.oauthbearer.client.credentials.client.secret": "sasl.oauthbearer.client.secret",
}

# They choose Java classes or tune the Java client, and say nothing of where or how to connect.
_HARMLESS = re.compile(
    r"""(key|value)\.(de)?serializer.* | (key|value)\.subject\.name\.strategy
    | auto\.register\.schemas | specific\.avro\.reader
    | interceptor\.classes | partitioner\..+ | metrics?\..+ | auto\.include\.jmx\.reporter
    | buffer\.memory | max\.block\.ms | max\.poll\.records | default\.api\.timeout\.ms
    | (send|receive)\.buffer\.bytes | metadata\.max\.idle\.ms | exclude\.internal\.topics
    | socket\.connection\.setup\.timeout\.max\.ms
    | ssl\.(protocol|enabled\.protocols|provider|(key|trust)manager\.algorithm)
    | ssl\.(keystore\.type|truststore\.(type|password))
    | ssl\.secure\.random\.implementation | security\.providers | config\.providers.*
    | compression\.\w+\.level | (internal\.throw|share\.acquire|transaction\.two\.phase)\..+
    | (confluent|avro|latest|use\.latest|context\.name)\..+ | normalize\.schemas | application\.id
    | bootstrap\.controllers | sasl\.kerberos\.ticket\.renew\..+
    | sasl\.oauthbearer\.(clock|expected|header|jwks|jwt\.validator|scope\.claim)\..+
    | sasl\.login\.(refresh|retry|connect|read)\..+""",
    re.VERBOSE,
)

# Classes that take part in a login, and those of them whose work is done here too.
_LOGIN_CLASS = re.compile(r"(sasl|ssl)\..+\.class")
_KNOWN_CLASS = re.compile(
    r".*(OAuthBearerLoginCallbackHandler|IAMClientCallbackHandler"
    r"|\.(Default|ClientCredentials)JwtRetriever|\.DefaultLogin|\.DefaultSslEngineFactory)"
)
_AWS_HANDLER = "IAMOAuthBearerLoginCallbackHandler"

# A JAAS line, as its module and its options: `...PlainLoginModule required username="ann";`.
_LOGIN = re.compile(r"[\w.]*?(\w+)\s+(?:required|requisite|sufficient|optional)\b(.*)", re.DOTALL)
_LOGIN_OPTION = re.compile(
    r"""\s*([\w.-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|'((?:[^'\\]|\\.)*)'|([^\s;"']+))"""
)
_PASSWORD_LOGIN = {"username": "sasl.username", "password": "sasl.password"}
_AWS_LOGIN = {
    "awsProfileName": "sasl.aws.profile",
    "awsRoleArn": "sasl.aws.role.arn",
    "awsRoleSessionName": "sasl.aws.role.session.name",
}
_LOGIN_MODULES = {
    "PlainLoginModule": _PASSWORD_LOGIN,
    "ScramLoginModule": _PASSWORD_LOGIN,
    "OAuthBearerLoginModule": {
        "clientId": "sasl.oauthbearer.client.id",
        "clientSecret": "sasl.oauthbearer.client.secret",
        "scope": "sasl.oauthbearer.scope",
        **_AWS_LOGIN,
    },
    "IAMLoginModule": _AWS_LOGIN,
    "Krb5LoginModule": {"keyTab": "sasl.kerberos.keytab", "principal": "sasl.kerberos.principal"},
}
_PEM_BLOCK = re.compile(
    r"(-----BEGIN [A-Z0-9 ]+-----)([A-Za-z0-9+/=\s]*)(-----END [A-Z0-9 ]+-----)"
)


def translate(given: Mapping[str, Property], overridden: Collection[str]) -> dict[str, Property]:
    """Translates one source. `overridden` is set with higher rank, and can replace a Java store."""
    replaced = {*given, *overridden}
    return {
        name: Property(name, _with_line_breaks(value) if name.endswith(".pem") else value, origin)
        for setting in given.values()
        for origin in [setting.origin]
        for name, value in _translate(setting, given, replaced)
        if value
    }


def _translate(
    setting: Property, given: Mapping[str, Property], replaced: Collection[str]
) -> Iterator[tuple[str, str]]:
    name, value, origin = setting
    if name == "ssl.endpoint.identification.algorithm":
        yield name, value or "none"
    elif not value or _HARMLESS.fullmatch(name):
        return
    elif name == "sasl.jaas.config":
        yield from _login(setting)
    elif name == "ssl.truststore.location":
        yield from _truststore(setting, given, replaced)
    elif name == "ssl.keystore.location":
        yield from _keystore(setting, given, replaced)
    elif name == "sasl.mechanism" and any(_AWS_HANDLER in each.value for each in given.values()):
        yield name, "AWS_MSK_IAM"
    elif _LOGIN_CLASS.fullmatch(name):
        if not _KNOWN_CLASS.fullmatch(value):
            raise SettingsError(
                f"{origin}: a Java login handler cannot run here: use SASL PLAIN, SCRAM, "
                "mutual TLS, or OAuth with sasl.oauthbearer.token.endpoint.url"
            )
    elif not (name == "partition.assignment.strategy" and "." in value):
        yield _RENAMED.get(name, name), value


def _login(setting: Property) -> Iterator[tuple[str, str]]:
    malformed = SettingsError(
        f"{setting.origin}: sasl.jaas.config is malformed: "
        'write it as ...LoginModule required username="..." password="...";'
    )
    login = _LOGIN.fullmatch(setting.value)
    if login is None:
        raise malformed
    if login[1] not in _LOGIN_MODULES:
        raise SettingsError(
            f"{setting.origin}: this Java login module cannot run here: "
            "use SASL PLAIN, SCRAM, OAuth or mutual TLS"
        )
    options, position = {}, 0
    while option := _LOGIN_OPTION.match(login[2], position):
        options[option[1]] = re.sub(r"\\(.)", r"\1", option[2] or option[3] or option[4] or "")
        position = option.end()
    if login[2][position:].strip() not in ("", ";"):
        raise malformed
    for option_name, name in _LOGIN_MODULES[login[1]].items():
        yield name, options.get(option_name, "")
    extensions = [
        f"{name.removeprefix('extension_')}={value}"
        for name, value in options.items()
        if name.startswith("extension_")
    ]
    yield "sasl.oauthbearer.extensions", ",".join(extensions)


def _truststore(
    setting: Property, given: Mapping[str, Property], replaced: Collection[str]
) -> Iterator[tuple[str, str]]:
    if "ssl.ca.location" in replaced or "ssl.ca.pem" in replaced:
        return
    if _store_type(setting, given) != "PEM":
        raise SettingsError(
            f"{setting.origin}: a Java truststore cannot be read: export it with "
            "`keytool -list -rfc -keystore FILE > ca.pem` and set ssl.ca.location "
            "(CONVALESCE_KAFKA_SSL_CA_LOCATION) to that file"
        )
    yield "ssl.ca.location", setting.value


def _keystore(
    setting: Property, given: Mapping[str, Property], replaced: Collection[str]
) -> Iterator[tuple[str, str]]:
    if "ssl.key.location" in replaced or "ssl.key.pem" in replaced:
        return
    kind = _store_type(setting, given)
    if kind == "JKS":
        raise SettingsError(
            f"{setting.origin}: a JKS keystore cannot be read: convert it with `keytool "
            "-importkeystore -srckeystore FILE -destkeystore client.p12 -deststoretype PKCS12` "
            "and set ssl.keystore.location to that file, with ssl.keystore.type=PKCS12"
        )
    if kind == "PEM":
        yield "ssl.certificate.location", setting.value
        yield "ssl.key.location", setting.value
    else:
        yield setting.name, setting.value


def _store_type(location: Property, given: Mapping[str, Property]) -> str:
    stated = given.get(location.name.replace(".location", ".type"))
    return (stated.value if stated else location.value.rpartition(".")[2]).upper()


def _with_line_breaks(pem: str) -> str:
    """Breaks a PEM block that continuation lines joined, since OpenSSL does not read that."""
    return _PEM_BLOCK.sub(
        lambda block: "\n".join(
            ["", block[1], *textwrap.wrap("".join(block[2].split()), 64), block[3], ""]
        ),
        pem,
    )
