"""In each case, «...» marks what must become `***`. All else must survive."""

import base64
import json
import re
import sqlite3
from urllib.parse import quote_plus

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from convalesce_rules.detectors import Detectors
from convalesce_rules.text.spans import UNREAD, Syntax
from tests.rules.detectors.cases import masked, plain


def encoded(text):
    return base64.b64encode(text.encode()).decode()


JWT = "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ0ZXN0In0.bm90LWEtc2lnbmF0dXJl"
BASIC = encoded("ann:open sesame")
AWS_ID = "AKIA" + "EXAMPLE234567ABC"
RANDOM = "x7Kq9ZpL2mWd"
AWS_SECRET = "wJalrXUtnFEMI/K7MDENG/" + "bPxRfiCYEXAMPLEKEY"

CONNECTIONS = [
    "postgresql://ann:«hunter»@db:5432/shop",
    "postgresql://ann:«a/b»@db/shop",
    "postgresql://ann:«a@b»@db/shop",
    "postgresql://ann:«a b»@db/shop",
    "postgresql://ann:«p@ss/w rd»@db/shop",
    "postgresql://ann:«p@ss word»@db",
    "postgresql://ann:«12/ab»@db/shop",
    "postgresql://ann:«1234»@db/shop",
    "postgresql://ann:«a#b?c:d'e»@db/shop",
    "postgresql://ann:«ab://cd»@db/shop",
    "trino://ann@db/hive?extra_credential=«%5B%5B%22a%22%2C%22b%22%5D%5D»&source=gx",
    "postgresql://ann:«pw»@[::1]:5432/shop",
    "postgresql://ann@example.com:«pw»@db/shop?user=bob@example.com",
    "postgresql://db/shop?password=«a%26b»&sslmode=require",
    "redis://:«pw»@cache:6379/0",
    "https://«sometoken»@git.example.com/repo",
    "https://«sometoken»@git.example.com:8443/repo",
    "https://«sometoken:x-oauth-basic»@git.example.com/repo",
    "http://ann:«12/ab»@proxy:3128",
    "databricks://token:«abc»@dbc.example.com:443?http_path=/sql/1&catalog=main",
    "snowflake://ann@acct/shop?private_key=«MIIE/v+Q==»&passcode=«123456»&warehouse=wh",
    "bigquery://project/dataset?credentials_base64=«eyJ0eXBl==»",
    "awsathena+rest://athena:443/shop?aws_secret_access_key=«a/b+c»&region_name=eu-west-1",
    "Driver={ODBC Driver 18};Server=db;UID=ann;PWD={«a;b»};Encrypt=yes",
    "Server=db;PWD={«a}};b»};Database=shop",
    "Server=db;Password=«two words»;Database=shop",
    "Password=«two words»;Database=shop",
    'Server=db;Password="«a;""b»";Database=shop',
    "mssql+pyodbc:///?odbc_connect=Server%3Ddb%3BPWD%3D%7B«a%3Bb»%7D%3BUID%3Dann",
    "mssql+pyodbc:///?odbc_connect=Server%3Ddb%3BPWD%3D«a+b%26c»&autocommit=true",
    "host=db password='«a b»' dbname=shop",
    "host=db password = '«a\\'b»' dbname=shop",
    "host=db password=«a;b» dbname=shop",
    "host=db sslpassword=«a\\ b» dbname=shop",
    "AccountName=acct;AccountKey=«ab/c+d==»;EndpointSuffix=core.windows.net",
    "Endpoint=sb://bus/;SharedAccessKeyName=root;SharedAccessKey=«abc=»",
    "BlobEndpoint=https://acct/;SharedAccessSignature=«sv=2021&sig=abc»",
    "jdbc:sqlserver://db:1433;user=ann@srv;password=«abc»;encrypt=true",
    "jdbc:databricks://dbc:443;AuthMech=3;UID=token;PWD=«abc»",
    "jdbc:oracle:thin:scott/«tiger»@//db:1521/orcl",
    "scott/«tiger»@db:1521/orcl",
    "ann:«pw»@tcp(db:3306)/shop",
]
MESSAGES = [
    "https://acct.blob.core.windows.net/c/f.csv?sv=2021&sig=«a%2Bb%3D»&sp=r",
    "https://b.s3.amazonaws.com/f?X-Amz-Credential=«a%2Fb»&X-Amz-Signature=«ab»&X-Amz-Expires=9",
    "https://storage.googleapis.com/f?X-Goog-Signature=«ab»&key=«c4d»&alt=media",
    "https://example.com/go?next=https%3A%2F%2Fann%3A«pw»%40db%2Fshop",
    "posting to https://hooks.slack.com/services/«T0/B0/abc» failed",
    "posting to https://acme.webhook.office.com/webhookb2/«a@b/IncomingWebhook/c» failed",
    "host='hooks.slack.com': Max retries exceeded with url: /services/«T0/B0/abc» (Caused by",
    "401 for Bearer «x»",
    "401 for bearer «abc.def-1», try again",
    "Authorization: Bearer «abc»\nAccept: */*",
    "Authorization: «Digest username=ann, response=abc»\nAccept: */*",
    "Cookie: «a=b; c=d»\nHost: example.com",
    "X-Api-Key: «abc»\nHost: example.com",
    "password: «hunter»\nuser: ann",
    "{'user': 'ann', 'password': '«a b»', 'port': 5432}",
    "{'password': \"«it's»\", 'port': 5432}",
    "{'password': '«a\\'b\"c»', 'port': 5432}",
    "{'password': '«ab\\\\»', 'port': 5432}",
    "{'key': '«abc»', 'secret': b'«def»', 'token': '«ghi»', 'anon': False}",
    "{'credentials': {«'a': {'b': '}'}, 'c': 'd'»}, 'project': 'p'}",
    '{"password":«1234»,"port":5432}',
    '{"clientSecret": "«abc»", "tenantId": "t"}',
    '"{\\"api_key\\": \\"«a\\\\\\"b»\\", \\"n\\": 1}"',
    "{'con': 'host=db password=«abc»', 'n': 1}",
    "{'con': 'postgresql://ann:«pw»@db/shop','mail':'ann@example.com'}",
    "connect(user='ann', password='«abc»', auth=(«'ann', 'pw'»))",
    "connect(user=ann, password=«abc»)",
    "Settings(password=SecretStr('«abc»'))",
    "private_key='«MIIEvQ\nIBADAN\nBgkq»' was refused",
    "environ['DB_PASSWORD'] = '«abc»'",
    "PGPASSWORD=«abc» psql --password «def» --host db",
    "curl -sS -u ann:«abc» https://example.com failed",
    "Command '['curl', '--user', 'ann:«abc»']' returned 22",
    "the password is '«a b»', which has expired",
    "fs.azure.account.key.acct.dfs.core.windows.net=«abc==» is wrong",
    "OrderedDict([('user', 'ann'), ('password', '«abc»')])",
    "bad secret access key: «abc»",
    "cannot parse 'postgres//ann:«pw»@db/shop'",
    "<Login><Password>«abc»</Password></Login>",
    "cannot reach postgresql://ann:«pw»@db:5432/shop, write to ops@example.com",
    "tried mysql://a:«b»@one/x and mysql://c:«d»@two/y",
    "-----BEGIN RSA PRIVATE KEY-----«\nMIIE\nvQ==\n»-----END RSA PRIVATE KEY----- is bad",
    "cut short: -----BEGIN PRIVATE KEY-----«\\nMIIEvQ»",
    f"«{JWT}» expired",
    "bad key «xoxb-" + "123456789-abcdef» given",
    "bad key «ghp_" + "a1" * 18 + "» given",
    "bad key «cvsec1" + "a1" * 36 + "» given",
    "cannot reach postgresql://u:«ab://x»@h, nor https://example.com",
    "connect(http_headers={«'X-Acme': 'abc'»}, extra_credential=[«('a', 'b')»], port=443)",
    "trino://ann@db/hive?http_headers=«%7B%22X-Acme%22%3A+%22abc%22%7D»&source=gx",
    "X-Trino-Extra-Credential: «a=b»\nHost: db",
    "Incorrect API key provided: «abc». See the docs",
    "https://example.com/a.csv?oauth_signature=«abc»&rlkey=«a1b»&hmac=«0a1b»&dl=1",
    "mysql -u ann -p«abc» shop; sshpass -p '«a b»' ssh db",
    "machine db login ann password «hunter2»",
    "{'password_hash': '«abc»', 'password_changed_at': 'today'}",
    'invalid input syntax for type integer: "«abc»"\n[SQL: SELECT CAST(password AS int) FROM t]',
    "Could not convert string '«it's»' to INT32\nLINE 1: SELECT api_key::int FROM t",
    "The value '«a b»' of the type \"STRING\" cannot be cast\n== SQL ==\nCAST(pwd AS INT)",
    f"[SQL: SELECT 1 WHERE token = ?]\n[parameters: «('{RANDOM}',)»]\n(Background on",
    "cannot parse 'u:«ab://x»@h', 'u:«abc»@h' or 'postgres:/u:«abc»@h/x'",
    "auth=HTTPBasicAuth('ann', '«abc»')",
    "LINE 1: WHERE password BETWEEN '«a»' AND '«b»' AND name = 'ann'",
    "İİİ password=«abc» İ",
    "[SQL: CREATE USER ann IDENTIFIED BY '«a''b»']",
    "LINE 1: CREATE USER ann IDENTIFIED BY «tiger»",
    "[SQL: CREATE SECRET (TYPE s3, SECRET '«abc»')]",
    "[SQL: SELECT aes_decrypt(card, '«abc»') FROM t WHERE password\n  = '«def»']",
    "LINE 1: ... WHERE password = '«cut sho»\n      ^",
    "LINE 1: ... WHERE password /* old */ <> '«a»' OR api_key IN ('«b»', '«c»')\n      ^",
    'col("password")=="«a»" & password != "«b»" & api_key in ["«c»"] & name == "ann"',
    "[SQL: SELECT 1 WHERE password = ? AND id = ?]\n[parameters: «('a]b', 7)»]\n(Background on",
    "[SQL: SELECT 1 WHERE api_key IN (%(p_1)s)]\n[parameters: «{'p_1': 'a'}»]",
    "[SQL: SELECT aes_decrypt([card], :k)]\\n[parameters: «('a',)»]\\n(Background on",
    "[SQL: INSERT INTO users (password) VALUES (?)]\n[parameters: «[('a',), ('b',)]»]\nmore",
]
CASE_SENSITIVE = [
    "Unable to create SQLAlchemy Engine: due to "
    "ValueError(\"invalid literal for int() with base 10: '«hunter»'\")",
    '    components["port"] = int(components["port"])\n'
    "ValueError: invalid literal for int() with base 10: '«it's»'",
    "Port could not be cast to integer value as '«hunter»'",
    "    token = '«hunter»'\nValueError",
    f"sent Basic «{BASIC}» twice",
    f"s3('«{AWS_ID}»', '«{AWS_SECRET}»')",
]
WRITTEN_BY_PEOPLE = [
    "my password is «hunter2», please reset it",
    "The password for user ann was «Tr0ub4dor&3»",
    "password changed to '«open sesame»'",
    "login: ann, password: «hunter»",
    "pw: «Summer2024!» (do not share)",
    "Passwort: «geheim123»",
    f"use the API key «{RANDOM}» for now",
    f"token: «{RANDOM}»",
    f"Incorrect API key provided: «{RANDOM}»",
    f'{{"token": "«{RANDOM}»", "pass": "«hunter2»", "symbol": "BTC"}}',
    f"s3://lake/token=«{RANDOM}»/day=2024-01-01/part.csv",
    f"https://example.com/maps?key=«{RANDOM}»&zoom=3",
    "https://example.com/a?token=«abc»",
    "PASSWORD = «abc»",
    "password:\n  «hunter2»",
    "password -> «hunter2», password\t«hunter3»",
    '{"name": "DB_PASSWORD", "value": "«abc»"} <add key="password" value="«abc»"/>',
    '{"url": "postgresql:\\/\\/ann:«abc»@db\\/shop"}',
    "export DB_PASS=«abc»",
    "token=«hunter», or https://example.com/a?app_key=«hunter» /b#token=«hunter»",
    "host=db my_token=«abc» first_pass=0.93",
    '{"server": "db", "credentials": "«abc»"}',
    "export SF_TOKEN=«abc»\nrun --license-key=«abc»",
    f"https://example.com/a;jsessionid=«{RANDOM}»?sessionid=«{RANDOM}»",
    f"unlisted: «acme_v2_{RANDOM * 3}», «live_{'0a1b' * 8}»",
    "Cookie: «sid=abc; theme=dark»",
    'a:2:{s:4:"user";s:3:"ann";s:8:"password";s:7:"«hunter2»";}',
    'form-data; name="password"\r\n\r\n«hunter2»\r\n--boundary',
    "salasana: «hunter2», HASŁO=«abc», パスワード=«abc», 用户密码: «hunter2»",
    f"«hcbik_{'0a1z' * 14}» «hcqmk_{'0a1z' * 7}:{'0a1z' * 8}» «dt0s09.{RANDOM * 2}.{RANDOM * 6}»",
    f"«agent:acme:{'0a1b' * 8}» «user:{'0a1b' * 8}» «{'0a1b' * 8}.V1.{RANDOM * 5}»",
    f"«{'A' * 21}{RANDOM * 4}%2B{RANDOM * 3}»",
    "Mot de passe : «hunter2»",
    f"API_KEY_OPENAI=«{RANDOM}» PASSWORD_DB=«{RANDOM}» password_age=17",
    f"db:\n  password: |\n    «{RANDOM}»\n  api_key: >-\n    «{RANDOM}»\n  host: db",
    "{&quot;user&quot;:&quot;ann&quot;,&quot;password&quot;:&quot;«a&lt;b»&quot;} &#39;x&#39;",
    "&lt;password&gt;«abc»&lt;/password&gt; pwd&#x3D;«abc»",
    "%7B%26quot%3Bpassword%26quot%3B%3A%26quot%3B«abc»%26quot%3B%7D",
    f"KEY_FILE «{encoded(json.dumps({'type': 'account', 'private_key': RANDOM}, indent=2))}» ok",
    f"«{encoded(json.dumps({'auths': {'r': {'password': 'hunter2'}}}))}»",
    f"«{encoded('-----BEGIN ' + 'PRIVATE KEY-----' + RANDOM * 9)[:101]}»",
    "source.setPassword(\"«abc»\"); builder.withPassword('«abc»')",
    "docker login -u ann -p «abc» registry; redis-cli -h db -a «abc» ping; sqlcmd -S db -P «abc»",
    "db:5432:shop:ann:«a:b»\n*:*:*:bob:«abc»",
    '.option("user", "ann").option("password", "«abc»"); os.getenv("API_KEY", "«abc»")',
    f"['pwd', '«{RANDOM}»'] conf.set('token', '«{RANDOM}»') ftp.login('ann', '«abc»')",
    "[(b'host', b'db'), (b'x-api-key', b'«abc»')]",
    "**Password:** «hunter»\n*Password*: «hunter»\nPassword (prod): «hunter»",
    "Your new password is: «hunter», card_pin=«4821»",
    "Invalid header value b'«abc\\n»', return character(s) in header value: '«abc\\n»'",
    'invalid dsn: missing "=" after "«abc»" in connection info string',
    "https://api.telegram.org/bot«1:abc/getMe»",
    f"Authorization: «SSWS {RANDOM}»",
    "api_key: Optional[str] = '«abc»'",
    "Key (api_key)=(«abc123») already exists.",
    f"DB_PASSWORD_RO=«abc» SF_PSW=«abc» SENDGRID_KEY=«{RANDOM}»",
    "Command '['mysql', '-u', 'ann', '-p«abc»']' failed; run --aws-secret-access-key «abc»",
    "sqlplus -s scott/«abc»@orcl; bcp t in f -P «abc» && mongosh -u ann -p «abc»",
    "<name>fs.s3a.secret.key</name><value>«abc»</value><pwd><![CDATA[«abc»]]></pwd>",
    f"<wsse:Password>«abc»</wsse:Password><token>«{RANDOM}»</token>",
    '{"ParameterKey": "DBPassword", "ParameterValue": "«abc»"}',
    f"https://example.com/reset-password/«{RANDOM * 3}» /weather?q=Oslo&appid=«{'0a1b' * 8}»",
    f"«{'ghs' + '_'}12345_{JWT}» expired",
    "Your password \u2013 «hunter2» Password(value=«hunter») requirepass «hunter2»",
    "<b>User:</b> ann<br><b>Password:</b> «hunter»",
    "&{Name:ann Password:«hunter» Age:7} Array ( [password] => «hunter» )",
    "user:ann\tpassword:«hunter»\tage:7",
    f"user        ann\npassword    «hunter2»\ntoken | «{RANDOM}»\nage 7",
    "user=ann|password=«a|b»|age=7",
    "PASS: «hunter2» USER: ann",
    'pass word: «hunter2», pass code: «4821», pwd <- "«a b»"',
    "1 error for User\npassword\n  Too short [type=short, input_value='«a b»', input_type=str]",
    "USER: ann PASS: «hunter2» for now",
    "UID=ann;PWD=«/Zq7x»;Server=db token=«password»",
]
HARMLESS = [
    "pwd=%",
    "sudo: ann : TTY=pts/0 ; PWD=/home/ann ; USER=root ; COMMAND=/bin/ls",
    "id  password  address1\n1",
    "PASS: x86-64 branch, --- PASS: TestSum2 (0.1s)",
    "password: ${DB_PASSWORD}",
    "It says \u201cpassword: expired\u201d",
    '{"path": "/api/token", "msg": "ok", "data": {"n": 1}}',
    "invalid literal for int() with base 10: 'abc'",
    "GET /static/../etc/passwd HTTP/1.1",
    "Login failed user=ann auth=ann host=mail.example.com",
    f"ca_{RANDOM * 3} {'A' * 100} user:{'0a1b' * 8}:cart",
    "Hello, I forgot my password\nthanks, Ann",
    "struct<id:int,password:string,api_key:string> |-- password: string (nullable = true)",
    "[('id', 'int'), ('password', 'string')] select('password', 'address1') get('token', 'BTC')",
    "not authorized on arn:aws:secretsmanager:us-east-1:123456789012:secret:prod/db-AbCdEf",
    "Failed to load private key: Could not deserialize. Bad access token: invalid_grant",
    "EnvironmentCredential: EnvironmentCredential authentication unavailable",
    "{'Bucket': 'lake', 'Key': 'raw/orders/2024.csv'}",
    "Reset password: completed, signature=required",
    f"token: 0x{'0a1b' * 10}",
    "to:bob@example.com/inbox sip:ann@pbx:5060",
    f"?after={encoded(json.dumps({'id': 17, 'created': '2024-01-01'}))}",
    encoded("-----BEGIN CERTIFICATE-----" + RANDOM * 9),
    "&lt;b&gt;Forgot your password?&lt;/b&gt; &quot;token&quot; api_key_id=17",
    "2001:5432:ab:cd:ef::1 db:5432:shop mkdir -p out; ls -a /tmp; arn:aws:*:*:*:*",
    "s3://lake/account_key=1042/day=2024-01-01/part.csv",
    "account_key=1042/day=2024-01-01/part.csv",
    "No such file: /data/token=BTC/session_key=S-17/part.csv",
    "c:\\lake\\account_key=A17\\day=1\\part.csv",
    "account_key=acme01/day=2024-01-01/part.csv",
    "host=web1 first_pass=0.93 account_key=1042",
    f"https://example.com/a?session_id={RANDOM}&sessionid=1704067200123",
    f"cus_{RANDOM}Ab evt_{RANDOM * 3} part_{'0a1b' * 10} s.customerOrderHistoryTotal2024",
    f"4b1d{'0a1b' * 15} ACCA{'0A1B' * 7}",
    "Partition key: tenant_id2023; second_pass=0.8; qc_pass=ok; base_token=USDC",
    f"Content-MD5: {RANDOM}0Ydn+f5dPw== and {RANDOM * 3}EnTp0pw= differ",
    "dim_CustomerOrderHistoryByRegionAndQuarter2024",
    "Primary key: order_id2024",
    "duplicate key: 123e4567-e89b-12d3-a456-426614174000",
    "first_pass=0.93 second_pass=true base_token=USDC",
    "https://tracker.example.com/browse?key=DATA-123",
    "https://example.com/report?account_key=1042&base_token=ETH",
    "prior_authorization: approved; credentials: MD, PhD; cookie: chocolate chip",
    "[SQL: SELECT * FROM t WHERE token='BTC' AND account_key = ?]\n[parameters: ('A17',)]",
    "LINE 1: SELECT * FROM t WHERE token='BTC' AND cookie = 'oat'",
    'invalid input syntax for type integer: "abc"\n[SQL: SELECT CAST(age AS int) FROM t]',
    "password reset on 2024-01-01, password expires in 90 days",
    "task-123e4567-e89b-12d3-a456-426614174000 re_run_of_the_nightly_orders_checkpoint_2024",
    "ASIAPACIFICOPERATIONS",
    "path:abfss://lake@acct.dfs.core.windows.net/a.csv",
    "Access denied for user 'ann'@'db' (using password: YES)",
    "    token = fetch_token(key)",
    "user:ann@example.com mailto:ann@localhost at 12:30@office/room",
    "Unexpected token: foo",
    "unexpected token 'foo' at line 3",
    "KeyError: 'password'",
    'Error: The column "password" in BatchData does not exist.',
    "columns ['token', 'password', 'secret'] are missing",
    "no such column: access_token\n[SQL: SELECT access_token FROM password_resets]",
    "[SQL: SELECT * FROM a JOIN b ON a.token = b.token AND a.password = b.password]",
    "[SQL: SELECT * FROM t WHERE token = ? AND password = %(password_1)s]",
    "[SQL: SELECT token FROM access_token WHERE id = ?]\n[parameters: ('a',)]\n(Background on",
    "no secret in 'vault', and 'password' not in ('id', 'name')",
    'password authentication failed for user "ann"',
    "a Bearer token is required; Basic usage follows",
    "the row is identified by id",
    "token_type=bearer max_tokens=5 has_password=1 sort_key=id secretary=ann",
    "{'password': None, 'token': '', 'primary_key': 'id'}",
    "sorted(rows, key=len)",
    r"^token=\w+$ or password=.* or secret=[a-z]{8} or Bearer .+",
    "postgresql://ann@db:5432/shop",
    "postgresql://db:5432/shop?user=ann@example.com",
    "abfss://container@account.dfs.core.windows.net/tokens/a.csv",
    "https://registry.example.com:8443/@scope/package",
    "https://example.com:8443/users/ann@example.com/files",
    "see https://example.com: it failed, write to ops@example.com",
    "file://c:/users/ann@corp/a.csv",
    "s3://bucket/year=2024/a:b@c.csv",
    "python:3.11@sha256:0123",
]


def in_any_case(case):
    """The dotted capital I is longer in lower case, which no test of ours should depend on."""
    return [case] if "İ" in case else [case, case.upper().replace("\\N", "\\n"), case.lower()]


def masking(syntax):
    return lambda text: Detectors(personal=()).mask(text, syntax)[0]


as_prose, as_message, as_sql = map(masking, (Syntax.PROSE, Syntax.MESSAGE, Syntax.SQL))
as_connection, as_location = map(masking, (Syntax.CONNECTION, Syntax.LOCATION))


@pytest.mark.parametrize("case", CONNECTIONS + MESSAGES)
def test_a_credential_in_text_is_masked_and_its_surroundings_survive(case):
    for variant in in_any_case(case):
        assert as_message(plain(variant)) == masked(variant)


@pytest.mark.parametrize("case", WRITTEN_BY_PEOPLE)
def test_a_credential_in_a_cell_is_masked(case):
    assert as_prose(plain(case)) == masked(case)


def test_a_readers_url_loses_every_random_parameter():
    case = f"https://example.com/{RANDOM}/a.csv?acme=«{RANDOM}»&format=csv&day=2024-01-01&v=3"
    assert as_location(plain(case)) == masked(case)
    assert as_location("s3://lake/a=x7Kq9ZpL2m/b.csv") == "s3://lake/a=x7Kq9ZpL2m/b.csv"


@pytest.mark.parametrize("case", CASE_SENSITIVE)
def test_an_encoded_credential_is_masked(case):
    assert as_message(plain(case)) == masked(case)


@pytest.mark.parametrize("case", CONNECTIONS)
def test_a_connection_string_keeps_all_but_its_credentials(case):
    for variant in in_any_case(case):
        assert as_connection(plain(variant)) == masked(variant)
    assert as_prose(plain(case)) == masked(case)


@pytest.mark.parametrize("case", CONNECTIONS)
def test_a_connection_string_that_stands_where_a_query_should_is_masked(case):
    assert "Zq" not in as_sql(case.replace("«", f"Zq{RANDOM}").replace("»", ""))


@pytest.mark.parametrize(
    "case",
    [
        "trino://ann@db/hive?x_acme_magic=«abc»&verify=false&retries=3&schema=s",
        "Server=db;Data Source=one;User ID=ann;Open Sesame=«two words»;Timeout=30",
        "mssql+pyodbc:///?odbc_connect=Server%3Ddb%3BMagic%3D«abc»%3BUID%3Dann",
        "postgresql://ann:« a b@c d »@db",
        "postgresql://ann:«a://b»@db/shop",
        "postgresql://db/shop?password=«null»",
        "postgresql://ann lee:«pw»@db/shop",
        "postgresql://db/shop?password=«a b»&user=ann",
        "postgresql://ann:«hunter»/shop",
        "mongodb://one:27017,two:27017/shop",
        "sqlite:////data/tokens.db",
        "https://example.com/a.csv?format=wide",
    ],
)
def test_in_a_connection_string_only_known_parameters_keep_their_text(case):
    assert as_connection(plain(case)) == masked(case)


@pytest.mark.parametrize("text", HARMLESS)
def test_text_that_only_mentions_credentials_is_returned_as_it_is(text):
    assert as_message(text) is text
    assert as_prose(text) is text


@pytest.mark.parametrize(
    "text", ["password: must be long", "Bearer shares", "the secret 'sauce'", '{"key": "colour"}']
)
def test_what_people_wrote_gets_the_benefit_of_the_doubt(text):
    assert as_prose(text) is text
    assert as_message(text) != text


@pytest.mark.parametrize(
    "text",
    [
        'level=info msg="login ok" auth=oauth2 user=ann',
        "status=401 token=revoked path=/api auth=publickey",
        "https://example.com/login?auth=google&lang=en",
        '"token"=>"BTC", "key"=>"colour"',
        "user=ann|token=BTC|note=fine",
        f"id             7\naccount_key    {'0a1b' * 8}\npassword       object",
    ],
)
def test_a_cell_keeps_a_state_a_method_or_a_code_under_an_ambiguous_name(text):
    assert Detectors().mask(text, Syntax.CELL)[0] == text


def test_our_own_secrets_are_masked_wherever_they_stand():
    detectors = Detectors(own_secrets=["own/secret 1", "", "abc"])
    found = detectors.mask("a own/secret 1 b own%2Fsecret%201 abc")
    assert found == ("a *** b *** abc", {"own secret"})
    assert detectors.mask("SELECT 'own/secret 1'", Syntax.SQL)[0] == "SELECT '***'"


FRAGMENTS = st.sampled_from(
    [
        *("password", "token", "key", "Cookie", "Bearer ", "identified by ", "user ", "secret "),
        *("=", ":", " ", ";", "&", "?", "@", "/", "://", "https", "'", '"', "''", "\\", "\n"),
        *("{", "}", "(", ")", ",", "%3D", "%27", "***", "a", "abc12345", "1", "--", "/*", "*/"),
        *("$$", "\udcff", "İ"),
    ]
)
TANGLES = st.lists(FRAGMENTS, max_size=25).map("".join)
PASSWORDS = st.text("ab1 @/:;&=?#%{}()[]'\"\\,+-*$", max_size=8).map(lambda mid: f"Zq{mid}Zq")


@settings(max_examples=300)
@given(TANGLES)
def test_masking_twice_equals_masking_once(text):
    for mask in (as_message, as_sql, as_connection, as_prose):
        once = mask(text)
        assert mask(once) is once


@given(PASSWORDS)
def test_no_part_of_any_password_survives_the_ways_that_programs_write_it(password):
    options = {"user": "ann", "password": password, "host": "db"}
    odbc = "UID=ann;PWD={" + password.replace("}", "}}") + "};Server=db"
    libpq = "password='" + re.sub(r"(['\\])", r"\\\1", password) + "' host=db"
    url = f"postgresql://ann:{quote_plus(password)}@db/shop"
    encoded = "mssql:///?odbc_connect=" + quote_plus(odbc)
    for text in (repr(options), json.dumps(options), json.dumps(json.dumps(options)), odbc):
        assert re.fullmatch(r"[^Z]*ann[^Z]*db[^Z]*", as_message(text))
    for text in (odbc, libpq, url, encoded, f"postgresql://ann:{password}@db/shop"):
        assert re.fullmatch(r"[^Z]*db[^Z]*", as_connection(text))


@given(PASSWORDS, TANGLES.filter(lambda text: "\udcff" not in text))
def test_a_masked_query_still_runs(password, other):
    literals = ["'" + text.replace("'", "''") + "'" for text in (other, password)]
    query = "SELECT {} FROM (SELECT '***' AS password) WHERE password = {}".format(*literals)
    database = sqlite3.connect(":memory:")
    assert len(database.execute(as_sql(query)).fetchall()) == 1
    database.close()


def test_a_long_message_arrives_whole_if_it_is_quick_to_read():
    clean = "[SQL: SELECT 1 WHERE a IN (" + "'some value', " * 200_000 + "'last')]"
    assert as_message(clean) is clean
    case = ("cannot reach postgresql://ann:«hunter»@db/shop\n" + "  at line 7\n" * 5_000) * 8
    assert as_message(plain(case)) == masked(case)


@pytest.mark.parametrize("middle", ["y" * 1_000_000, "key:" * 40_000], ids=["long", "dense"])
def test_any_other_long_message_keeps_both_ends_and_no_cut_shows_a_credential(middle):
    url, last = " postgresql://ann:Zq-made-up-Zq@db/shop ", "\nValueError: no such row"
    for shift in range(0, 45, 4):
        text = "x" * (9_960 + shift) + url + middle + url + "x" * (2_930 + shift) + last
        shortened, kinds = Detectors().mask(text, Syntax.MESSAGE)
        assert UNREAD in kinds
        assert shortened.startswith("x" * 9_960)
        assert shortened.endswith(last)
        assert "Z" not in shortened
        assert as_message(shortened) is shortened


@pytest.mark.parametrize("separator", [", ", ",\n"])
def test_the_end_of_a_long_message_shows_no_literal_whose_meaning_was_dropped(separator):
    listed = separator.join(["'Zq Zq'"] * 100_000)
    text = f"[SQL: SELECT {'a, ' * 9_000} WHERE pwd IN ({listed}, ?)]\n[parameters: (7777,)]\nend"
    shortened = as_message(text)
    assert not re.search("Z|q |77", shortened)
    assert shortened.endswith("\nend")


@pytest.mark.parametrize(
    "case",
    [
        "net user ann «zebras» /add",
        "net use Z: //files/share /user:shop/ann «zebras» /persistent:no",
        "ldapsearch -x -D cn=ann -w «zebras» -b dc=shop",
        "smbclient //files/share -U ann%«zebras» && lftp -u ann,«zebras» files",
        "htpasswd -cb users ann «zebras»",
        "echo 'ann:«zebras»' | sudo chpasswd",
        "unzip -P «zebras» orders.zip && 7z x -p«zebras» orders.7z",
        "Connect-Shop -User ann -Password «zebras»",
        "ConvertTo-SecureString '«two zebras»' -AsPlainText",
        "machine db\n  login ann\n  password «zebras»",
        "WIFI:T:WPA;S:Shop;P:«two zebras»;;",
        """psql -c "alter role ann password '«zebras»'\"""",
        "FROM python\nENV DB_PASSWORD «zebras»\nUSER ann",
        "requirepass «zebras»",
        "@{Name=password; Value=«zebras»; City=Oslo}",
        "The net user growth was strong",
        "net user ann /delete",
        "unzip -p orders.zip orders.csv",
        "htpasswd -c users ann",
        "The default login and password are in the manual",
    ],
)
def test_a_program_is_given_a_password(case):
    assert Detectors().mask(plain(case), Syntax.CELL)[0] == masked(case)
