"""Writes a structure as text, in each format that the detectors read, with the usual libraries."""

import csv
import html
import io
import json
from collections import OrderedDict
from urllib.parse import quote, quote_plus, unquote, urlencode
from xml.etree import ElementTree

import yaml


def as_csv(record, chance):
    out = io.StringIO()
    writer = csv.DictWriter(
        out,
        list(record),
        delimiter=chance.choice(",;\t|"),
        quoting=chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=chance.choice(["\n", "\r\n"]),
    )
    writer.writeheader()
    writer.writerows([dict.fromkeys(record, "1")] * chance.randrange(2) + [record])
    return chance.choice(["", "\ufeff"]) + out.getvalue()


def as_xml(record, chance):
    root = ElementTree.Element("row")
    as_attributes = chance.random() < 0.3
    for name, value in record.items():
        if as_attributes:
            root.set(name, value)
        else:
            ElementTree.SubElement(root, name).text = value
    if chance.random() < 0.5:
        ElementTree.indent(root)
    return ElementTree.tostring(root, encoding="unicode")


def as_form(record, chance):
    names = chance.choice(["{}", "user[{}]", "rows[0][{}]"])
    fields = {names.format(name): value for name, value in record.items()}
    form = urlencode(fields, quote_via=chance.choice([quote, quote_plus]))
    return chance.choice(["", "https://example.com/save?", "POST /save?"]) + form


def as_json(record, chance):
    nested = chance.choice([record, [record], {"data": {"rows": [record]}}])
    text = json.dumps(nested, indent=chance.choice([None, 2]), ensure_ascii=chance.random() < 0.5)
    return chance.choice(["{}", "{}", "2024-05-01 INFO it's here: {} (3 ms)"]).format(text)


def as_repr(record, chance):
    return repr(chance.choice([record, [record], OrderedDict(record), list(record.items())]))


def as_yaml(record, chance):
    return yaml.safe_dump(
        chance.choice([record, [record], {"data": record}]),
        sort_keys=False,
        allow_unicode=chance.random() < 0.5,
        default_flow_style=chance.choice([False, False, None]),
    )


def as_html_table(record, chance):
    def row(tag, cells):
        return "<tr>" + "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    if len(record) < 3 or chance.random() < 0.5:
        return "<table>" + "\n".join(row("td", pair) for pair in record.items()) + "</table>"
    head, body = row("th", record), row("td", record.values())
    return f'<table border="1"><thead>{head}</thead><tbody>{body}</tbody></table>'


def as_insert(record, chance):
    strings = ("'{}'".format(value.replace("'", "''")) for value in record.values())
    rows = [", ".join(["now()"] * len(record))] * chance.randrange(2) + [", ".join(strings)]
    return f"INSERT INTO t ({', '.join(record)}) VALUES ({'), ('.join(rows)})"


def in_a_row_without_header(text):
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="").writerow([7, text, "new"])
    return out.getvalue()


RECORD_WRITERS = [as_csv, as_xml, as_form, as_json, as_repr, as_yaml, as_html_table, as_insert]
TEXT_WRITERS = [
    lambda text: quote(text, safe=""),
    quote_plus,
    lambda text: "".join(f"%{byte:02x}" for byte in text.encode()),
    json.dumps,
    repr,
    html.escape,
    in_a_row_without_header,
    lambda text: "(7, '{}')".format(text.replace("'", "''")),
]


def wrapped(text, chance, layers):
    """Encodes a text again and again: alone, or as a value inside another structure."""
    for _ in range(layers):
        if chance.random() < 0.4:
            text = chance.choice(TEXT_WRITERS)(text)
        else:
            text = chance.choice(RECORD_WRITERS)({"id": "7", "body": text}, chance)
    return text


def shows(text, secret):
    """Whether the first or the last word of a secret is left, as it is or percent-encoded."""
    for _ in range(6):
        text = unquote(text)
    words = [word for word in secret.replace("-", " ").split() if len(word) > 3]
    return words[0][:6] in text or words[-1][-6:] in text
