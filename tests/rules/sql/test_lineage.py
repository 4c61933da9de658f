import pytest

from convalesce_rules import Rules, validations
from convalesce_rules.sql.lineage import Lineage
from tests.rules.documents import (
    applied,
    column_rule,
    counted,
    failing,
    forwarded,
    is_fingerprint,
    policy_rules,
    suite,
)


def sample(rules, query, column):
    document = applied(rules, forwarded(suite(failing(column, ["ann"]), query=query)))
    return validations(document)[0].results[0]["result"]["partial_unexpected_list"]


@pytest.mark.parametrize(
    "query",
    [
        "select email as c from t",
        'SELECT DISTINCT t."Email" "C" FROM t',
        "select top 5 [email] [c] from t",
        "select c = email from t",
        "select distinct on (id) lower(email) as c from t",
        "select (select x from u x) as c from t",
        "select (select a is distinct from email from u) as c from t",
        "select (select * from (select lower(email) from u) x) as c from t",
        "select email collate nocase from t",
        "select email + interval '1' day from t",
        "select concat(a, ',', lower(email)) c from t",
        "select case when a then email else b end c from t",
        "select a is distinct from email as c from t",
        "select email::text from t",
        "select doc ->> 'email' as c from t",
        "select doc['email'] as c from t",
        "select doc:email as c from t",
        "select (select max(email) from u) as c from t",
        "select listagg(a) within group (order by email) as c from t",
        "with a as (select email as b from t), d as (select b as c from a) select * from d",
        "select c from t union all select email from u",
        "select * from t union select * from u",
        "select * from t as x(i, c)",
        "select c from t, unnest(email) as c",
        "select c from t lateral view explode(email) x as c",
        "select a.c from t, t.email a",
        "select t as c from t",
        "select to_json(x.*) as c from t x",
        "select row_to_json(x) c from (select * from t) x",
        "select * rename email as c from t",
        "select * replace (email as c) from t",
        "select * from t unpivot (c for kind in (a, email))",
        "select $2 as c from t",
        "select columns('e.*') as c from t",
        "select /* from */ email as c -- , d\nfrom t",
        "select 'it\\'s', email as c, '' from t",
        "select info.domain as c from (select parse_email(email) as info from t)",
        "select at as c from (select email at from t)",
        "select email as at, at c from t",
        "select (info).domain as c from (select parse(email) info from t) x",
        "select info.* from (select parse(email) info from t) x",
        "select (parse(email)).* from t",
        "select doc #>> '{user,email}' as c from t",
        "select doc -> 'user' ->> 'email' as c from t",
        "select (select value.string_value from unnest(params) where key = 'email') as c from t",
        "select value as c from settings where name = 'email'",
        "select value as c from (select * from settings where name in ('a', 'email')) x",
        "select max(if(key = 'email', value, null)) as c from t",
        "select c from t, unnest([email, b]) as c",
        "select c from t cross join lateral (select email) x(c)",
        "select c from t cross join lateral (values (email)) x(c)",
        "select c from t cross apply (select email as c) x",
        "select c from t, json_table(doc, '$' columns (c text path '$.email')) j",
        "select c from t, jsonb_to_record(doc) as x(email text), lateral (select x.email as c) y",
        "select c from t cross apply openjson(doc) with (c varchar(9) '$.email')",
        "select f.value as c from t, lateral flatten(input => doc, path => 'email') f",
        "select c from t lateral view json_tuple(doc, 'email') j as c",
        "select c from t array join email as c",
        "select c from t left array join email as c",
        "select c from t unpivot (c for k in (email, b))",
        "select c from t unpivot include nulls (c for k in (email, b)) u",
        "select * from t pivot (max(email) for k in ('c'))",
        "select * from dblink('x', 'select email from t') as x(c text)",
        "select c from external_query('x', 'select email as c from t')",
        "with email as c select c from t",
        "with (select max(email) from t) as c select c",
        "with recursive r(c) as (select 'a' union all select email from r, t) select * from r",
        "with a as (select id, email from t) select 1 x, 2 c union all select * from a",
        "from t select email as c",
        "select c: email from t",
        "select window, email as c from t",
        "select a, email c into x from t",
        "select 1--email as c from t",
        "select /*! email as */ c from t",
        "select a /* /* */, email as c /* */ from t",
        "select #2 as c from t",
        "select t.$2 as c from @stage t",
        "select concat(*) as c from t",
        "select struct(*) as c from t",
        "select array(select x from unnest(email) x) as c",
        "select * from (select email from t) x(c)",
        "select * from ((select email from t) union (select a from u)) x(c)",
        "(select a as c from t) union (select email from u) order by 1",
        "select email at time zone 'utc' as c from t",
        'select "email" "c" from t',
        "select top (5) with ties email c from t",
        "select sql_calc_found_rows email c from t",
        "select email as c from t |> select c",
        "select j.c from t, jsonb_each(to_jsonb(t)) j(k, c)",
        "select value as c from t, jsonb_each(to_jsonb(t))",
        "select * except (a) replace (email as c) from t",
        "select * exclude a rename (email as c) from t",
        "select (select email from u) c",
        "select ifnull(e, 'x') c from (select email as e from t) natural join u",
        "select count(email) over () + length(email) as c from t",
        "create temp function f(x string) as (x); select f(email) as c from t",
        "declare v string default (select max(email) from t); select v as c",
        'select "***" as c from t',
        "select doc ->> '***' as c from t",
        "select c from (select email from t) c",
        "select c.x as c from (select email as x from t) c",
        "select j.value as c from t, json_each(doc) j",
        "select c from t, jsonb_each_text(doc) j(k, c)",
        "select f.key, f.value as c from t, lateral flatten(input => doc) f",
        "exec list_people",
        "select c from t [cut]",
        "select ((a as c from t",
        pytest.param("(" * 5000, id="unpaired"),
        pytest.param("select " + "(" * 65 + "a" + ")" * 65 + " as c", id="too deep"),
        pytest.param("select *, * from (" * 30 + "select a as c" + ")" * 30, id="too wide"),
    ],
)
def test_what_may_derive_from_a_covered_column_is_covered(query):
    assert sample(column_rule("email", "count"), query, "c") == counted(1)


@pytest.mark.parametrize(
    "query",
    [
        "select * from t where email is not null",
        "select t.*, lower(email) as d from main.t",
        "select a * b as c, email from t left outer join u on t.id = u.id, v order by 1 limit 5",
        "select count(email) as c, count(*) as n from t group by state",
        "select extract(year from born) as c, email from t",
        "with a as (select id, email, state as c from t) select * from a",
        "select c, email from t union all select c, email from u",
        "select c from t where id in (select id from u where email like '%@%');",
        "people",
        "select c from t, json_each(doc) j",
        "select f.value:id as c from t, lateral flatten(input => items) f",
        "select c from t, unnest(addresses) as c",
        "select c from t lateral view explode(addresses) x as c",
        "select a.c from t, t.addresses a",
        "select * from t unpivot (c for kind in (a, b))",
        "select * except (email) from t",
        "select * replace (lower(email) as email) from t",
        "select if(a.id is null, b, a).* from t a full join u b using (id)",
        "select c from t # it's not the email",
        "select c from t // it's not the email",
        "select c from t where `email` like 'a\\_%' escape '\\'",
        "select c, city from city",
        "with a as (select c, email from t) select * from a union all select * from a",
        "select c from external_query('x', 'select c from t')",
        "select (select value from unnest(p) where key = 'page') as c, email from t",
        "select c, (select max(email) from u x join v on x.id = v.id) as m from t",
        "select * from t where email = (select max(email) from t union select * from u)",
    ],
)
def test_what_cannot_derive_from_it_still_crosses(query):
    assert sample(column_rule("email", "count"), query, "c") == ["ann"]


def test_a_new_name_keeps_its_fingerprints_but_what_is_computed_is_counted():
    rules = column_rule("age", "fingerprint")
    query = "select age as years, row_number() over (order by age) as n from t"
    assert is_fingerprint(*sample(rules, query, "years"))
    assert sample(rules, query, "n") == counted(1)


@pytest.mark.parametrize(
    ("query", "crosses"),
    [
        ("select u::text as c from users u", False),
        ("select users as c from users", False),
        ("select cast(person as text) as c from person", False),
        ("select x::text as c from (select id, password from users) x", False),
        ("select x::text as c from (select id, state from users) x", True),
        ("select to_json(u) as c from users u", True),
        ("select city as c from city", True),
        ("select sum(sales) as c from sales", True),
        ("select value as c from settings where name = 'smtp_password'", False),
        ("select case when kind = 'password' then 1 end as c from logins", True),
        pytest.param("select password as c from t".ljust(25_000), False, id="long"),
        pytest.param("select state as c from t".ljust(25_000), True, id="long and ordinary"),
        ("select secrets.id as c from secrets", True),
    ],
)
def test_with_no_policy_only_what_may_hold_a_credential_is_withheld(query, crosses):
    assert sample(Rules(), query, "c") == (["ann"] if crosses else counted(1))


def test_an_alias_cannot_borrow_the_name_of_an_allowed_column():
    rules = policy_rules('default = "count"\n[[rule]]\ncolumn = "state"\nvalues = "send"')
    assert sample(rules, "select upper(t.state) as state from t", "state") == ["ann"]
    assert sample(rules, "select email as state from t", "state") == counted(1)


@pytest.mark.parametrize(
    ("query", "tables"),
    [
        ('select payments from a, "B" b join c.d using (id)', {"a", "b", "c.d"}),
        ("with x as (select * from a) select * from x where i in (select i from b)", {"a", "b"}),
        ("with a as (select * from a) select * from a", {"a"}),
        ("select * from `p.d.a` cross join {batch}", {"p.d.a"}),
        ("select extract(day from paid) from a", {"a"}),
    ],
)
def test_the_tables_that_a_query_reads(query, tables):
    assert Lineage(query).tables == tables
