"""Credentials in SQL. In a case, «...» marks what must be masked."""

import re

import pytest

from convalesce_rules.detectors import Detectors, binds_credential
from convalesce_rules.text.spans import Syntax
from tests.rules.detectors.cases import masked, plain

RANDOM = "x7Kq9ZpL2mWd"
AWS_ID, AWS_SECRET = "AKIA" + "Q7ZP" * 4, "x7Kq9ZpL2m" * 4

NAME_A_CREDENTIAL = [
    "SELECT f({'user': 'ann', 'password': '«a»'}), 'kept'",
    "SELECT f(MAP {'api_key': ['«a»', '«b»']})",
    "SELECT run(ARRAY['mysql', '--password', '«a»'])",
    "SELECT trim(leading '«a»' FROM password) FROM users",
    "SELECT * FROM users WHERE '«a»' IS DISTINCT FROM password",
    "SELECT * FROM settings WHERE name = 'smtp_password' AND value = '«a»'",
    "SELECT '«a»' AS api_key, '«b»'::text AS \"password\", '«c»' pwd, 'kept' AS token FROM t",
    "SELECT * FROM t WHERE password = '«a»' '«b»'\n'«c»' AND name = 'kept'",
    "ALTER ROLE ann PASSWORD '«a»'\n'«b»' VALID UNTIL 'kept'",
    "SELECT CAST('«a»' AS varchar(9)) AS pwd, $$«b»$$ AS api_key, hmac(a, $k$«c»$k$, 'kept')",
    "SELECT E'«a\\'b»' AS password",
    "SELECT 1 WHERE coalesce(password, '') = '«a»' OR pwd = ANY(ARRAY['«b»', '«c»'])",
    "SELECT CASE password WHEN '«a»' THEN 'kept' END",
    "SELECT '«a»' || '«b»' AS client_secret",
    "SELECT json_build_object('api_key', '«a»'), aead.decrypt_string(unhex('«b»'), c, 'kept')",
    "DECLARE @password varchar(20) = '«a»'; DECLARE api_key STRING DEFAULT '«b»'",
    "SELECT 1 WHERE c['api_key'] = '«a»' OR json_extract(c, '$.password') = '«b»'",
    "SELECT 1 WHERE CAST(pwd AS text) = '«a»' OR pwd COLLATE utf8_bin = BINARY '«b»'",
    "df['password'] != '«a»' and api_key.eq('«b»')",
    "INSERT INTO u (name, password) VALUES ('ann', '«a»'), (lower('BOB'), md5('«b»'))",
    "SELECT * FROM t WHERE password_hash = '«x»'",
    "SELECT * FROM t WHERE password NOT BETWEEN '«a»' AND '«b»' AND name = 'kept' OR pwd >= '«c»'",
    "SELECT * FROM t WHERE password ~ '«abc»' OR password RLIKE '^[a-z]+$'",
    'SELECT "«abc»" AS password, t."named" AS pwd, "old_pwd" AS api_key FROM t',
    'password == "«x»" and api_key.isin(["«y»"]) and name == "ann"',
    "SELECT * FROM users WHERE password = '«x»'",
    "SELECT * FROM users u WHERE u.\"Password\"='«it''s»' AND name = 'ann'",
    "SELECT * FROM users WHERE [password] = N'«x»'",
    "SELECT * FROM users WHERE password = '«a\\'b»' AND name = 'ann'",
    "SELECT * FROM users WHERE a LIKE 'x' ESCAPE '\\' AND password = '«b»'",
    'SELECT * FROM users WHERE `api_key` = "«abc»"',
    "SELECT * FROM users WHERE token = '«x7Kq9ZpL2m»' OR doc->>'secret' = '«def»'",
    "SELECT * FROM users WHERE password =\n  '«two\nlines»'",
    "-- ann's query\nSELECT 1 FROM users WHERE password = '«x»'",
    "# ann's query\nSELECT 1 FROM users WHERE password = '«x»'",
    "# ann's query\nSELECT 1 FROM users WHERE password = '«x»' # and bob's",
    "#ann's query\nSELECT 1 FROM users WHERE password = '«x»'",
    "ALTER USER ann IDENTIFIED WITH caching_sha2_password BY '«x»' REPLACE '«y»'",
    "ALTER ROLE ann WITH ENCRYPTED PASSWORD E'«x»'",
    "ALTER ROLE ann PASSWORD $pw$«x'y»$pw$",
    "SELECT * FROM users WHERE password NOT IN ('«a»', '«b»') OR '«c»' = u.password",
    "SELECT lower(password) <> '«a»', 'kept', password::text = md5('«b»') FROM users",
    "SELECT * FROM users WHERE password /* ann's */ = '«a»' OR pwd -- old\n = /**/ '«b»'",
    "SELECT * FROM users WHERE api_key IN ('«a»', N'«b»') OR '«c»' <> u.access_token",
    "SELECT * FROM users WHERE lower(client_secret) != _utf8'«a»' || '«b»' OR id = 'kept'",
    "SELECT * FROM users WHERE password LIKE '«a»' OR password IS DISTINCT FROM '«b»'",
    "SET PASSWORD = PASSWORD('«x»')",
    "SET s3_secret_access_key TO '«x»'",
    "CREATE SECRET (TYPE s3, KEY_ID '«a»', SECRET '«x»', REGION 'eu-west-1')",
    "COPY t FROM 's3://b/k' ACCESS_KEY_ID '«a»' SECRET_ACCESS_KEY '«b»' SESSION_TOKEN '«c»'",
    "COPY INTO t FROM 's3://b' CREDENTIALS=(AWS_KEY_ID='«a»' AWS_SECRET_KEY='«b»' AWS_TOKEN='«c»')",
    "COPY INTO t FROM 'azure://a' CREDENTIALS=(AZURE_SAS_TOKEN='«?sv=1»')",
    "COPY INTO t FROM @stage ENCRYPTION=(MASTER_KEY='«k»')",
    "CREATE TABLE t USING jdbc OPTIONS (user 'ann', 'password' '«x»', sfPassword \"«y»\")",
    "SELECT * FROM read_files('s3://b', 'fs.s3a.secret.key' => '«x»')",
    "SELECT 1 FROM t WHERE password = '«cut sho»",
]
MARK_A_CREDENTIAL = [
    f"SELECT f({{'colour': 'kept', 'token': '«{RANDOM}»'}})",
    "SELECT * FROM s3('https://lake/a.csv', 'ann', '«abc»', 'CSV')",
    "SELECT * FROM OPENROWSET('SQLNCLI', 'db';'ann';'«abc»', 'SELECT 1')",
    "SELECT hmac(a, '«x»', 'sha256'), hmac_sha256(f(a, 'kept'), to_utf8('«y»')) FROM t",
    "SELECT pgp_sym_encrypt(lower(trim(coalesce(a, 'kept)'))), '«x»'), 'kept' FROM t",
    "SELECT aes_encrypt(aes_encrypt(a, '«x»'), '«y»') FROM t",
    f"SELECT sha2(concat(email, '-', '«{RANDOM}»'), 256), md5('kept'), '«{RANDOM}»' AS salt",
    f"SELECT * FROM t WHERE token = '«{RANDOM}»' OR session_key IN ('S-1', '«{RANDOM}»')",
    "SELECT * FROM postgresql('db:5432', 'shop', 't', 'ann', '«x»')",
    "CREATE TABLE t USING x OPTIONS (format = 'kept', token = '«abc»')",
    "SELECT * FROM read(account_key => '«abc»')",
    "SET my_token = '«abc»'",
    "CREATE USER ann IDENTIFIED BY '«x»'",
    'CREATE USER ann IDENTIFIED BY "«x»"',
    "CREATE USER ann IDENTIFIED /* for now */ BY -- weak\n '«x»'",
    "SELECT * FROM users WHERE digest = crypt('«x»', digest)",
    "PRAGMA key = '«x»'",
    "COPY t FROM 's3://b/k' CREDENTIALS '«aws_access_key_id=a;aws_secret_access_key=b»' CSV",
    "SELECT * FROM dblink('host=db password=«x» dbname=shop', 'SELECT 1')",
    "SELECT * FROM dblink('host=db password=''«a b»'' dbname=shop', 'SELECT 1')",
    "SELECT * FROM OPENROWSET('MSOLEDBSQL', 'Server=db;PWD=«x»;UID=ann', 'SELECT 1')",
    "SELECT * FROM postgres_scan('postgresql://ann:«a/b»@db/shop', 'public', 't')",
    "SELECT pgp_sym_decrypt(decode(card, 'hex'), '«x»') FROM t",
    "DO $$ BEGIN ALTER ROLE ann PASSWORD '«x»'; END $$",
    "SELECT 1 -- password = '«x»'\nFROM t /* pwd=«y» */",
]
QUERIES = NAME_A_CREDENTIAL + MARK_A_CREDENTIAL
HARMLESS_QUERIES = [
    "SELECT {'token': 'BTC', 'key': 'colour', 'kind': 'password'}, 'password'::text",
    "SELECT secrets.id FROM vault.secrets WHERE kind = 'a'",
    "SELECT hashbytes('SHA2_256', coalesce(a, '_dbt_utils_surrogate_key_null_')) FROM t",
    f"SELECT 1 FROM t WHERE host='a' HAVING token = 'BTC' OR token = '0x{'0a1b' * 10}'",
    "SELECT * FROM t WHERE account_key = 'ACC-2024-000123' AND session_key IN ('S1', 'S2')",
    "SELECT * FROM t WHERE qc_pass = 'Y' AND base_token = 'USDC' AND token = 'BTC'",
    "SELECT * FROM t WHERE cookie = 'oat' AND credentials = 'MD' AND prior_authorization <> 'no'",
    'col("account_key")=="A17" & qc_pass=="yes" & token == "BTC" & prior_authorization=="approved"',
    "SELECT 'BTC' AS token, CASE WHEN a THEN 'x' END AS account_key FROM t",
    "INSERT INTO t (token, name) VALUES ('BTC', 'Bitcoin')",
    "SELECT token, password FROM password_resets WHERE token IS NOT NULL",
    "SELECT * FROM a JOIN b ON a.token = b.token WHERE token=5 AND token = old_token",
    'SELECT * FROM a JOIN b ON "a"."token" = "b"."token" AND "token" = "old_token"',
    "SELECT * FROM t WHERE kind = 'token' AND name IN ('password', 'secret') AND x = 'y'",
    "SELECT CASE kind WHEN 'token' THEN 'a' ELSE 'b' END FROM t",
    "SELECT * FROM t WHERE url LIKE '%token=%' OR url ~ 'password=[a-z]+'",
    "SELECT * FROM t WHERE token_type = 'bearer' AND key = 'colour' AND sort_key = 'id'",
    "SELECT * FROM t WHERE password = '' OR password = :password OR token = $1",
    "SELECT 'my secret ' || name || 'x', 'password: must be long' FROM t",
    'SELECT * FROM secrets "s" JOIN credentials "c" USING (id)',
    'INSERT INTO secrets ("id", "name") VALUES (1, \'a\')',
    "SELECT * FROM t WHERE token=other AND name = 'cut sho",
    "SELECT * FROM t WHERE token LIKE 'ab%' AND has_password <> 'Y' AND key IN ('a')",
    "SELECT * FROM t WHERE name /* not the password */ = 'ann'",
    "SELECT -- the token\n 'abc' AS a, token::text FROM t",
    "SELECT * FROM t WHERE mail = 'ann@example.com' AND region = 'ASIA'",
]


def as_sql(text):
    return Detectors(personal=()).mask(text, Syntax.SQL)[0]


def as_message(text):
    return Detectors(personal=()).mask(text, Syntax.MESSAGE)[0]


def planted(case):
    return re.sub("«(.*?)»", r"Zq\1", case, flags=re.DOTALL)


@pytest.mark.parametrize("case", NAME_A_CREDENTIAL)
def test_a_query_that_names_a_credential_crosses_without_literals(case):
    for variant in (case, case.upper(), case.lower()):
        crossed = as_sql(planted(variant))
        assert not re.search("(?i)Zq|kept|'ann'", crossed)
        assert as_sql(crossed) is crossed
        # What comes before the first quote, comment or number is code, and stays.
        assert crossed.startswith(re.match(r"[A-Za-z_ *,(]*", variant)[0])


@pytest.mark.parametrize("case", MARK_A_CREDENTIAL)
def test_any_other_query_loses_only_its_credentials(case):
    for variant in (case, case.upper(), case.lower()):
        assert as_sql(plain(variant)) == masked(variant)


@pytest.mark.parametrize("case", QUERIES)
def test_an_error_that_quotes_a_query_shows_no_more_than_the_query_does(case):
    assert "Zq" not in as_message(f"(OperationalError) no\n[SQL: {planted(case)}]\n(Background on")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        (f"FROM s3('k', '{AWS_ID}', '{AWS_SECRET}', 'CSV')", "FROM s3('k', '***', '***', 'CSV')"),
        (f"FROM f('k', '{AWS_ID}', '{AWS_SECRET}', 'CSV')", "FROM f('k', '***', '***', 'CSV')"),
        (
            "CREATE USER a IDENTIFIED BY tiger QUOTA 1M",
            'CREATE USER a IDENTIFIED BY "***" QUOTA 1M',
        ),
        ("SET fs.s3a.secret.key=a/b; SELECT 1", "SET fs.s3a.secret.key='***'; SELECT 1"),
        ("SELECT 1 WHERE passcode = 123456", "SELECT 1 WHERE passcode = '***'"),
        ("SELECT 1 /* https://abc@host/ */, 2", "SELECT 1 /* *** */, 2"),
    ],
)
def test_sql_stays_valid_where_a_bare_mask_would_break_it(query, expected):
    assert as_sql(query) == expected


@pytest.mark.parametrize("query", HARMLESS_QUERIES)
def test_sql_that_holds_no_credential_is_returned_as_it_is(query):
    assert as_sql(query) is query


@pytest.mark.parametrize(
    ("query", "values", "binds"),
    [
        ("SELECT 1 WHERE instr(api_key, ?)", "('a',)", True),
        ("SELECT aes_decrypt(card, :k)", "('a',)", True),
        ("SELECT 1 WHERE token = %s", f"('{RANDOM}',)", True),
        ("SELECT 1 WHERE token = %s", "('BTC',)", False),
        ("SELECT id FROM secrets WHERE id = ?", f"('{RANDOM}',)", False),
    ],
)
def test_whether_a_query_may_bind_a_credential(query, values, binds):
    assert binds_credential(query, values) is binds
