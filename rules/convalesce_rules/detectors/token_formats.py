"""Lists the formats of the tokens that services issue."""

from __future__ import annotations

from typing import NamedTuple


class TokenFormat(NamedTuple):
    """Describes a token: a marker, and at least so many characters after it and before it.

    A marker in lower case matches in any case, unless it is a few letters alone. With nothing
    before it, it starts a word.
    """

    service: str
    marker: str
    alphabet: str
    after: int
    before: int = 0

    @property
    def is_weak(self) -> bool:
        """Whether ordinary words start with its marker too, so that the rest must look random."""
        return len(self.marker) < 5

    @property
    def matches_any_case(self) -> bool:
        return self.marker.islower() and not (self.is_weak and self.marker.isalnum())


_HEX = "[0-9a-f]"
_UUID = "[0-9a-f-]"
_ALNUM = "[a-z0-9]"
_WORD = "[a-z0-9_]"
_URL64 = "[a-z0-9_=-]"
_DOTTED = "[a-z0-9_.=-]"
_BASE64 = "[a-z0-9+/=]"
_ANY64 = "[a-z0-9+/_.=-]"

# Service, markers, alphabet, fewest characters after the marker, and before it if any.
_TABLE: tuple[tuple[str, str, str, int] | tuple[str, str, str, int, int], ...] = (
    # Clouds and hosting
    ("AWS", "AKIA ASIA ABIA ACCA A3T", _ALNUM, 16),
    ("AWS", "IQoJb3JpZ2lu FwoGZXIvYXdz FQoGZXIvYXdz ABSK bedrock-api-key-", _BASE64, 28),
    ("Alibaba Cloud", "LTAI", _ALNUM, 12),
    ("Tencent Cloud", "AKID", _ALNUM, 32),
    ("Azure", "+ASt +ACR +ASb +AEh +ARm +ABa AzCa ACDb", _BASE64, 5, 33),
    ("Azure", "AzFu AzSe", _URL64, 5, 42),
    ("Azure", "JQQJ99", _ALNUM, 18, 52),
    ("Azure DevOps", "AZDO", _ALNUM, 4, 75),
    ("Microsoft Entra", "Q~", "[a-z0-9_.~-]", 31, 4),
    ("Google Cloud", "AIza aizasy GOCSPX-", _URL64, 28),
    ("Google Cloud", "ya29. 1//0 AQ.Ab8", _DOTTED, 20),
    ("Firebase", ":APA91b", _URL64, 100, 8),
    ("Google Cloud", "GOOG1", _ALNUM, 19),
    ("Google Cloud", "GOOG", _ALNUM, 57),
    ("Cloudflare", "cfk_ cfut_ cfat_", _ALNUM, 40),
    ("Cloudflare", "v1.0-", _UUID, 100),
    ("Exoscale", "EXO", _ALNUM, 24),
    ("Scalingo", "tk-us-", _URL64, 40),
    ("UpCloud", "ucat_", _ALNUM, 24),
    ("DigitalOcean", "dop_v1_ doo_v1_ dor_v1_", _HEX, 64),
    ("Heroku", "HRKU-", _URL64, 36),
    ("Fly.io", "fo1_ fm1r_ fm1a_ fm2_", _ANY64, 40),
    ("Netlify", "nfp_ nfc_ nfo_ nfu_", _ALNUM, 32),
    ("Vercel", "vcp_ vci_ vca_ vcr_ vck_ vercel_blob_rw_", _URL64, 24),
    ("Render", "rnd_", _ALNUM, 24),
    ("Yandex Cloud", "AQVN y0_ t1.9eu", _DOTTED, 35),
    ("Tailscale", "tskey-", _URL64, 20),
    ("OpenShift", "sha256~", _URL64, 43),
    ("Pulumi", "pul-", _HEX, 40),
    ("Terraform", ".atlasv1.", _URL64, 60, 14),
    ("Infracost", "ico-", _ALNUM, 32),
    ("Docker Swarm", "SWMTKN-1- SWMKEY-1-", _ANY64, 40),
    # Warehouses, databases and data tools
    ("Databricks", "dapi dose dkea", _UUID, 32),
    ("Snowflake", "ver:1-hint: ver:2-hint: ver:3-hint:", "[a-z0-9+/=:-]", 30),
    ("dbt", "dbtc_ dbtu_", _URL64, 30),
    ("Confluent", "cflt", _BASE64, 56),
    ("ClickHouse Cloud", "4b1d", _ALNUM, 38),
    ("Aiven", "AVNS_", _URL64, 14),
    ("PlanetScale", "pscale_tkn_ pscale_pw_ pscale_oauth_", _DOTTED, 32),
    ("Supabase", "sbp_ sb_secret_", _URL64, 30),
    ("Neon", "napi_", _ALNUM, 40),
    ("Neon", "npg_", _ALNUM, 12),
    ("MongoDB Atlas", "mdb_sa_sk_", _URL64, 30),
    ("CockroachDB", "CCDB1_", _WORD, 40),
    ("DataStax Astra", "AstraCS:", "[a-z0-9:]", 20),
    ("Elastic", "essu_", _ANY64, 40),
    ("InfluxDB", "apiv3_", _URL64, 40),
    ("Pinecone", "pcsk_", _WORD, 40),
    ("Xata", "xau_", _ALNUM, 30),
    ("Prefect", "pnu_ pnb_", _ALNUM, 36),
    ("GX Cloud", ".V1.", _URL64, 32, 32),
    ("Hex", "hxtp_ hxtw_", _ALNUM, 40),
    ("Metabase", "mb_", _BASE64, 43),
    ("Tableau", "==:", _BASE64, 32, 22),
    ("Lightdash", "ldpat_", _ALNUM, 24),
    ("Omni", "omni_osk_", _ALNUM, 32),
    ("Airtable", "pat", "[a-z0-9.]", 79),
    ("Segment, Sourcegraph", "sgp_", _WORD, 40),
    ("PostHog", "phx_ phs_ pha_ phr_", _URL64, 40),
    ("Mapbox", "sk.eyJ tk.eyJ", _DOTTED, 40),
    ("Apify", "apify_api_", _ALNUM, 32),
    ("Kaggle", "KGAT_", _HEX, 32),
    # Code hosts, build services and registries
    ("GitHub", "ghp_ gho_ ghu_ ghr_ github_pat_", _WORD, 20),
    ("GitHub", "ghs_", _DOTTED, 20),
    ("GitLab", "glpat- gldt- glrt- glptt- glcbt- gloas- glft- glimt-", _DOTTED, 20),
    ("GitLab", "glagent- glsoat- glffct- glwt- glrtr- GR1348941", _DOTTED, 20),
    ("Atlassian", "ATAT ATCTT", _URL64, 40),
    ("Bitbucket", "ATBB BBDC-", _ANY64, 28),
    ("CircleCI", "CCIPAT_ CCIPRJ_", _WORD, 40),
    ("Buildkite", "bkua_ bkct_ bkaa_ bkaj_ bkar_ bkpt_ bkps_", _DOTTED, 40),
    ("SonarQube", "squ_ sqp_ sqa_", _HEX, 40),
    ("Snyk", "snyk_uat. snyk_sat.", _DOTTED, 32),
    ("Harness", "pat. sat.", _DOTTED, 64),
    ("Octopus Deploy", "API-", _ALNUM, 26),
    ("Cloudsmith", "csa_", _ALNUM, 36),
    ("Packagist", "packagist_", _WORD, 64),
    ("ReadMe", "rdme_", _ALNUM, 70),
    ("npm", "npm_", _ALNUM, 36),
    ("PyPI", "pypi-AgE", _URL64, 40),
    ("RubyGems", "rubygems_", _HEX, 48),
    ("crates.io", "cio", _ALNUM, 32),
    ("NuGet", "oy2", _ALNUM, 43),
    ("Clojars", "clojars_", _ALNUM, 60),
    ("Docker Hub", "dckr_pat_ dckr_oat_", _URL64, 24),
    ("JFrog", "AKCp cmVmd", _ALNUM, 50),
    ("Postman", "PMAK-", _UUID, 50),
    ("Postman", "PMAT-", _ALNUM, 26),
    # Model APIs
    ("OpenAI", "sk-proj- sk-api- sk-svcacct- sk-admin- sk-None-", _URL64, 20),
    ("OpenAI", "sk-", _ALNUM, 20),
    ("Anthropic", "sk-ant-", _URL64, 20),
    ("OpenRouter", "sk-or-", _URL64, 32),
    ("Hugging Face", "hf_ api_org_", _ALNUM, 30),
    ("Replicate", "r8_", _ALNUM, 35),
    ("Groq", "gsk_", _ALNUM, 48),
    ("xAI", "xai-", _URL64, 60),
    ("Perplexity", "pplx-", _ALNUM, 40),
    ("NVIDIA", "nvapi-", _URL64, 50),
    ("Together AI", "tgp_v1_", _URL64, 40),
    ("Fireworks AI", "fw_", _ALNUM, 22),
    ("Cerebras", "csk-", _ALNUM, 40),
    ("Anyscale", "esecret_", _ALNUM, 24),
    ("ElevenLabs and others", "sk_", _ALNUM, 32),
    ("LangSmith", "lsv2_pt_ lsv2_sk_", _WORD, 32),
    ("Langfuse", "sk-lf-", _UUID, 36),
    ("LlamaCloud", "llx-", _ALNUM, 40),
    ("Weights & Biases", "wandb_v1_", _WORD, 40),
    ("Tavily", "tvly-", _URL64, 30),
    ("RunPod", "rpa_", _ALNUM, 40),
    # Chat, mail and office tools
    ("Slack", "xoxb- xoxp- xoxa- xoxr- xoxs- xoxo- xoxc- xoxd- xoxe- xoxe. xapp- xwfp-", _ANY64, 8),
    ("Telegram", ":AA", _URL64, 32, 8),
    ("Twilio", "SK", _HEX, 32),
    ("SendGrid", "SG.", _DOTTED, 60),
    ("Mailgun", "key-", _ALNUM, 32),
    ("Mailchimp", "-us", _HEX, 1, 32),
    ("Brevo", "xkeysib- xsmtpsib-", _URL64, 64),
    ("MailerSend", "mlsn.", _ALNUM, 30),
    ("OneSignal", "os_v2_", _WORD, 60),
    ("Resend", "re_", _WORD, 32),
    ("HubSpot", "pat-na1- pat-na2- pat-eu1-", _UUID, 36),
    ("Salesforce", "!A", _DOTTED, 60, 15),
    ("Salesforce", "5Aep", _DOTTED, 60),
    ("Notion", "ntn_ secret_", _ALNUM, 40),
    ("Linear", "lin_api_ lin_oauth_", _ALNUM, 40),
    ("Figma", "figd_ figu_", _URL64, 36),
    ("Frame.io", "fio-u-", _URL64, 60),
    ("Canva", "cnvca", _URL64, 50),
    ("Miro", "eyJtaXJv", _URL64, 30),
    ("Dropbox", "sl.", _DOTTED, 100),
    ("Contentful", "CFPAT-", _URL64, 40),
    ("Typeform", "tfp_", _WORD, 40),
    ("Adobe", "p8e-", _URL64, 32),
    ("Meta", "EAA", _ALNUM, 80),
    ("Pinterest", "pina_", _URL64, 20),
    ("MaxMind", "_mmk", _WORD, 0, 36),
    # Payments and shops
    ("Stripe", "sk_live_ sk_test_ rk_live_ rk_test_ sk_prod_ rk_prod_ whsec_", _BASE64, 10),
    ("Square", "sq0atp- sq0csp- sq0csb-", _URL64, 22),
    ("Square", "EAAA", _URL64, 60),
    ("Braintree", "access_token$production$ access_token$sandbox$", "[a-z0-9$]", 40),
    ("Plaid", "access-production- access-development- access-sandbox-", _UUID, 36),
    ("Shopify", "shpat_ shpca_ shppa_ shpss_ shprt_", _HEX, 32),
    ("Paddle", "pdl_live_apikey_ pdl_sdbx_apikey_", _WORD, 40),
    ("Razorpay", "rzp_live_ rzp_test_", _ALNUM, 14),
    ("Polar", "polar_at_ polar_oat_ polar_pat_", _URL64, 20),
    ("Asaas", "$aact_", _ANY64, 24),
    ("Flutterwave", "FLWSECK- FLWSECK_TEST-", _URL64, 12),
    ("Amazon Selling Partner", "Atza| Atzr|", _ANY64, 60),
    ("EasyPost", "EZAK EZTK", _ALNUM, 54),
    ("Shippo", "shippo_live_ shippo_test_", _HEX, 40),
    ("Duffel", "duffel_live_ duffel_test_", _URL64, 43),
    # Monitoring
    ("Grafana", "glsa_ glc_ eyJrIjoi", _ANY64, 32),
    ("New Relic", "NRAK- NRAA- NRII- NRIQ- NRRA-", _URL64, 25),
    ("New Relic", "NRAL", _ALNUM, 0, 36),
    ("Sentry", "sntrys_ sntryu_ sntrya_ sntryi_", _ANY64, 40),
    ("Datadog", "ddpat_ ddsat_ ddapp_", _WORD, 30),
    ("Logfire", "pylf_v1_", _WORD, 32),
    ("Rootly", "rootly_", _HEX, 64),
    ("PagerDuty", "pdus+_ pdeu+_", _URL64, 30),
    ("Axiom", "xaat- xapt-", _UUID, 36),
    ("LaunchDarkly", "sdk-", _UUID, 36),
    # Secret stores, keys and password hashes
    ("Vault", "hvs. hvb. hvr.", _URL64, 24),
    ("Vault", "s.", _ALNUM, 24),
    ("1Password", "ops_eyJ", _ANY64, 60),
    ("1Password", "A3-", "[a-z0-9-]", 36),
    ("Doppler", "dp.pt. dp.st. dp.sa. dp.ct. dp.scim. dp.audit.", _DOTTED, 40),
    ("age", "age-secret-key-1", _ALNUM, 58),
    ("Convalesce relay", "cvsec1", _HEX, 64),
    ("Any, by RFC 8959", "secret-token:", "[a-z0-9_.~%-]", 16),
    ("Any", "pat_ apikey_ api_key_ live_", _ALNUM, 32),
    ("crypt", "$2a$ $2b$ $2y$ $argon2 $scrypt$ $pbkdf2 $5$ $6$ $y$", "[a-z0-9+/.$=,-]", 40),
    ("Django", "pbkdf2_sha256$", "[a-z0-9+/$=]", 40),
    ("PostgreSQL", "scram-sha-256$", "[a-z0-9+/$=:]", 40),
)

# Tokens whose marker varies. Each has the words of its cue, and a pattern for `re` and RE2.
PATTERNS = {
    "Dagster+": (("agent:", "user:"), "(?:agent|user):(?:[a-z0-9-]+:){0,2}[0-9a-f]{32}"),
    "Dynatrace": (("dt0",), r"dt0[a-zA-Z][0-9]{2}\.[A-Za-z0-9]{8,}\.[A-Za-z0-9]{40,}"),
    "Honeycomb": (("ik_", "lk_", "mk_"), "hc[a-z][ilm]k_[A-Za-z0-9]{26,}(?::[A-Za-z0-9]+)?"),
    "X": (("a" * 21,), "A{21,22}[B-Za-z0-9][A-Za-z0-9%]{59,120}"),
}

FORMATS = [
    TokenFormat(service, marker, alphabet, *lengths)
    for service, markers, alphabet, *lengths in _TABLE
    for marker in markers.split()
]
