"""Kinds of failing cell. Each call makes a new one, around real text where the kind has text."""

import base64
import json
import random
import re
import string
import uuid
from functools import cache
from urllib.parse import quote, urlencode
from xml.sax.saxutils import escape

from benchmarks import public


@cache
def _rows(data_set):
    return json.loads(public.table(data_set, 0).to_json(orient="records"))


class Cells:
    """Each public method is a kind."""

    def __init__(self, data_set, seed):
        self._set = data_set
        self._chance = random.Random(seed)

    def _row(self):
        return self._chance.choice(_rows(self._set))

    def _word(self):
        return self._chance.choice(re.findall("[a-z]+", self.text().lower()) or ["none"])

    def _random(self, length, alphabet=string.ascii_letters + string.digits):
        return "".join(self._chance.choices(alphabet, k=length))

    def _digits(self, length):
        return self._random(length, "123456789")

    def text(self):
        words = [value for value in self._row().values() if isinstance(value, str)]
        return f"{', '.join(self._chance.sample(words, 3))} ({self._digits(5)})"

    def log(self):
        line = self._chance.choice(public.log_lines(self._set))
        return re.sub(r"\d\d\b", lambda _: str(self._chance.randrange(10, 60)), line)

    def credentials(self):
        """A tenth of the cells have one."""
        if self._chance.random() >= 0.1:
            return self.text()
        secret = self._random(36)
        forms = (
            f"postgresql://{self._word()}:{secret[:14]}@db.example.com/shop",
            f"password={secret[:14]}",
            f"Authorization: Bearer {secret}",
            f"ghp_{secret}",
        )
        return f"{self.text()} {self._chance.choice(forms)}"

    def link(self):
        query = urlencode({"utm_source": self._word(), "q": self._word(), "page": self._digits(2)})
        return f"https://www.{self._word()}.example.com/{self._word()}/{self._digits(7)}?{query}"

    def redirect(self):
        return f"https://accounts.example.com/login?lang=en&next={quote(self.link(), safe='')}"

    def json(self):
        """About 700 bytes, with harmless values under `token` and `key`."""
        record = {"key": f"{self._word()}-{self._digits(4)}", "token": self._word(), "items": []}
        while len(json.dumps(record)) < 600:
            record["items"].append(dict(self._chance.sample([*self._row().items()], 6)))
        return json.dumps(record)

    def base64(self):
        return base64.b64encode(self._chance.randbytes(3_072)).decode()

    def plain_json(self):
        return json.dumps({"id": self._digits(7), **self._row()})

    def python_repr(self):
        return repr({"id": int(self._digits(7)), "key": self._word(), **self._row()})

    def xml(self):
        fields = [*self._row().items()][:6]
        inner = "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in fields)
        return f'<item key="{self._digits(6)}">{inner}</item>'

    def yaml(self):
        fields = [("key", self._digits(6)), *self._row().items()][:7]
        return "\n".join(f"{name}: {json.dumps(value)}" for name, value in fields)

    def csv(self):
        return ",".join(map(json.dumps, [self._digits(6), *self._row().values()]))

    def html(self):
        return f'<p>{escape(self.text())} &amp; <a href="{escape(self.link())}">more</a>&nbsp;</p>'

    def form(self):
        return urlencode({"name": self.text(), "email": self.email(), "key": self._word()})

    def sql(self):
        table, word = self._word(), self._word()
        return f"select id, key from {table} where id = {self._digits(6)} and name = '{word}'"

    def traceback(self):
        frames = "".join(
            f'  File "/srv/app/{self._word()}.py", line {self._digits(3)}, in {self._word()}\n'
            for _ in range(6)
        )
        return f"Traceback (most recent call last):\n{frames}KeyError: '{self._word()}'"

    def access_log(self):
        request = f'"GET {self.link().partition(".com")[2]} HTTP/1.1" 200 {self._digits(4)}'
        return f'{self.address()} - - [10/Oct/2024:13:55:36 +0000] {request} "{self.user_agent()}"'

    def login_log(self):
        who = f"{self._word()} from {self.address()} port {self._digits(5)}"
        return f"Mar  3 04:05:06 web sshd[{self._digits(4)}]: Failed password for {who} ssh2"

    def ticket(self):
        return f"{self.text()}: I cannot reset my password, and the token in the e-mail has expired"

    def complaint(self):
        """It ends as a credential's name does, so it may name a neighbour."""
        return f"{self.text()}: I have forgotten my password."

    def letter(self):
        """Only a close reading shows that the word after `password:` is a remark."""
        return f'Hi,\n\nI cannot log in to "{self.text()}". It says password: expired.\n\nThanks'

    def app_log(self):
        when = f"2024-03-01T10:{self._digits(2)}Z"
        return f'ts={when} level=warn msg="invalid token" user={self._word()} auth=basic'

    def account(self):
        return json.dumps({"name": self.text(), "password": None, "has_token": True})

    def german(self):
        return f"{self.text()}: Ich habe mein Passwort vergessen und kann mich nicht anmelden"

    def product(self):
        return (
            f"{self.text()}. Key features: light (2 kg), foldable. Day pass: {self._digits(2)} EUR"
        )

    def json_log(self):
        login = {"method": "oidc", "token": "expired", "user": self._word()}
        return json.dumps({"ts": self.timestamp(), "msg": "bad password", "auth": login})

    def java_error(self):
        frames = "".join(
            f"\n\tat com.shop.{self._word()}.Login.check(Login.java:{self._digits(3)})"
            for _ in range(4)
        )
        return f"com.shop.AuthException: Bad credentials: user '{self._word()}' is locked{frames}"

    def headers(self):
        fields = {"Host": "shop.example.com", "User-Agent": self.user_agent(), "Accept": "*/*"}
        fields["Cookie"] = f"lang=en; cart={self._digits(6)}"
        return "\r\n".join(f"{name}: {value}" for name, value in fields.items())

    def audit(self):
        change = {"field": "title", "old_value": self.text(), "new_value": self.text()}
        return json.dumps({"user": self._word(), "action": "password_reset", **change})

    def ini(self):
        return f"[{self._word()}]\nkey = {self._word()}\nauth = none\nretries = {self._digits(2)}\n"

    def markdown(self):
        steps = f"1. Open [settings]({self.link()})\n2. Enter your **API key**\n3. Click `Save`"
        return f"## {self.text()}\n\n{steps}\n"

    def login_query(self):
        name, limit = self._word(), self._digits(3)
        return f"SELECT id FROM users WHERE name = '{name}' AND token = ? LIMIT {limit}"

    def payment(self):
        return f"card: visa, last4: {self._digits(4)}, phone: none, note: {self.text()}"

    def chinese(self):
        return f"{self.text()}\uff1a我忘记了密码\uff0c无法登录。"

    def oauth_error(self):
        why = f"The access token expired at {self.timestamp()}"
        return json.dumps({"error": "invalid_token", "error_description": why, "status": 401})

    def cloud_event(self):
        request = {"bucketName": self._word(), "key": f"{self._word()}/{self._digits(6)}.csv"}
        return json.dumps({"eventName": "GetObject", "request": request, "id": self.uuid()})

    def tags(self):
        return json.dumps([{"Key": name, "Value": self._word()} for name in ("env", "team", "app")])

    def usage(self):
        counts = {"prompt_tokens": int(self._digits(3)), "max_tokens": 512, "token_count": 7}
        return json.dumps({"text": self.text(), "usage": counts})

    def transfer(self):
        return f"transfer from={self._word()} token=USDC amount={self._digits(4)} chain=base"

    def constraint(self):
        detail = f"DETAIL:  Key (id)=({self._digits(6)}) already exists."
        return f'duplicate key value violates unique constraint "{self._word()}_pkey"\n{detail}'

    def login_form(self):
        return f'<label>{self._word()}</label><input type="password" name="password" required>'

    def code(self):
        body = f"return check(user, password, {self._digits(2)})"
        return f"def {self._word()}(user, password):\n    {body}"

    def cluster_event(self):
        return f'MountVolume.SetUp failed: secret "{self._word()}-{self._digits(3)}" not found'

    def chat(self):
        return f"Agent: Did you reset your password?\nCustomer: Yes, for {self.text()}"

    def route(self):
        return f"POST /api/users/{self._digits(6)}/password 204 {self._digits(2)}ms"

    def song(self):
        return f"title: {self.text()}\nkey: C major\ntime signature: 4/4\nbpm: {self._digits(2)}"

    def polygon(self):
        points = (f"{self.decimal() / 9:.6f} {self.decimal() / 12:.6f}" for _ in range(12))
        return f"POLYGON (({', '.join(points)}))"

    def connection(self):
        """Every cell has a credential, as in the next three kinds."""
        return f"postgresql://{self._word()}:{self._random(14)}@db.example.com:5432/{self._word()}"

    def signup(self):
        return json.dumps(
            {"name": self.text(), "email": self.email(), "password": self._random(12)}
        )

    def signed_link(self):
        signature = urlencode({"X-Amz-Expires": 3600, "X-Amz-Signature": self.digest()})
        return f"https://lake.example.com/{self._word()}/{self.uuid()}.png?{signature}"

    def reset_log(self):
        return f"{self.timestamp()} INFO reset for {self._word()} password={self._random(12)} ok=1"

    def user_agent(self):
        version = f"{self._digits(3)}.0.{self._digits(4)}.{self._digits(2)}"
        return f"Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 Chrome/{version} Safari/537.36"

    def path(self):
        return f"s3://lake/{self._word()}/day=2024-03-{self._digits(2)}/part-{self.uuid()}.parquet"

    def windows_path(self):
        return "\\".join(["C:", "Users", self._word(), self._word(), f"{self._digits(6)}.xlsx"])

    def cyrillic(self):
        return self.text().translate({code: code + 0x3CF for code in range(ord("a"), ord("z"))})

    def email(self):
        return f"{self._word()}.{self._word()}{self._digits(2)}@example.com"

    def phone(self):
        return f"+1 ({self._digits(3)}) {self._digits(3)}-{self._digits(4)}"

    def address(self):
        return ".".join(str(self._chance.randrange(256)) for _ in range(4))

    def uuid(self):
        return str(uuid.UUID(int=self._chance.getrandbits(128), version=4))

    def digest(self):
        return self._chance.randbytes(32).hex()

    def long_id(self):
        return self._digits(16)

    def epoch(self):
        return self._chance.randrange(16 * 10**11, 18 * 10**11)

    def decimal(self):
        return self._chance.random() * 1_000

    def timestamp(self):
        return f"2024-03-1{self._digits(1)}T0{self._digits(1)}:15:20.{self._digits(6)}+00:00"


KINDS = [name for name in vars(Cells) if not name.startswith("_")]
