import json
import re

from tosa_ref.pages import header, page, tag

TEXT = '</script><a href="x">$body & \udcff'
ESCAPED = r"&lt;/script&gt;&lt;a href=&quot;x&quot;&gt;$body &amp; \udcff"


def test_text_stays_text_wherever_it_is_put():
    body = [header(TEXT, "bad", {"Seed": 0, "Shard": ""}), tag("p", tag("b", TEXT), title=TEXT)]
    html = page(TEXT, body, {"name": TEXT}).decode()
    assert f"<title>{ESCAPED} ·" in html and f'<h1 class="bad">{ESCAPED}</h1>' in html
    assert f'<p title="{ESCAPED}"><b>{ESCAPED}</b></p>' in html
    assert "<dt>Seed</dt><dd>0</dd>" in html and "Shard" not in html
    assert json.loads(re.search(r'json">(.*?)</script>', html)[1]) == {"name": TEXT}
