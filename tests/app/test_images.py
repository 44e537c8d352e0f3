"""Images, from a request to the vision tower and the prefix cache."""

import base64
import gzip
import random
import threading
import time
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from PIL import ExifTags, Image

from app.images import decoding, fetching, gallery
from app.prompt.pictures import Picture
from app.prompt.shield import PICTURE
from responses.items import InputImage, Message
from tests.corpus import OWN_FILES
from tests.images import data_url, file_of
from tests.scripted import WORKER, Script, make_model
from tests.scripted.script import EDGE
from tests.server import Server

RED = Image.new("RGB", (64, 32), "red")
CALL = {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"}


class Site(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        kind, _, target = self.path[1:].partition("/")
        self.send_response({"to": 302, "loop": 302, "missing": 404}.get(kind, 200))
        self.send_header("location", target if kind == "to" else self.path)
        if kind == "zipped":
            self.send_header("content-encoding", "gzip")
        self.end_headers()
        try:
            while kind in ("endless", "slow"):
                self.wfile.write(bytes(1 if kind == "slow" else 1 << 20))
                time.sleep(0.01)
            self.wfile.write(gzip.compress(bytes(1 << 25)) if kind == "zipped" else file_of(self.server.image))
        except OSError:
            pass

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def sites():
    """The first is listed."""
    sites = [ThreadingHTTPServer(("127.0.0.1", 0), Site) for _ in range(2)]
    for site in sites:
        site.asked, site.image, site.host = [], RED, f"127.0.0.1:{site.server_port}"
        threading.Thread(target=site.serve_forever, args=[0.01], daemon=True).start()
    yield sites
    for site in sites:
        site.shutdown()


@pytest.fixture(scope="module")
def seeing(tmp_path_factory, sites):
    template, tags = OWN_FILES["tagged"].read_text(encoding="utf-8"), ["<think>", "</think>"]
    folder = make_model(tmp_path_factory.mktemp("model"), template, tags, ["<|im_start|>"], context=32768, sees=True)
    settings = {"image_hosts": [sites[0].host]}
    with closing(Server(folder, tmp_path_factory.mktemp("home"), WORKER, server=settings)) as server:
        yield server


@pytest.fixture
def script(seeing):
    seeing.use()
    seeing.service._gallery._pictures.clear()
    script = Script(seeing.folder)
    script.clear()
    script.say("Hm.\n</think>\n\nA picture.")
    return script


def part(url, **options):
    return {"type": "input_image", "image_url": url if isinstance(url, str) else data_url(url), **options}


def user(*parts):
    return {"role": "user", "content": [{"type": "input_text", "text": p} if isinstance(p, str) else p for p in parts]}


def shown(script):
    """The last prompt, with # for each id of an image."""
    return "".join("#" if id >= 10**9 else "|" if id == EDGE else script.decode([id]) for id in script.prompts[-1])


def test_both_apis_show_an_image_where_it_stands_in_a_message_and_in_a_result(seeing, script):
    small = data_url(Image.new("RGB", (32, 16), "blue"))
    result = {"type": "function_call_output", "call_id": "a", "output": [part(small)]}
    usage = seeing.respond(input=[user("Before", part(RED), "after"), CALL, result])["usage"]
    assert "Before|########|after" in shown(script) and "|##|" in shown(script)
    assert usage["input_tokens"] == len(script.prompts[-1])

    content = [{"type": "text", "text": "Before"}, {"type": "image_url", "image_url": {"url": data_url(RED)}}]
    messages = [
        {"role": "user", "content": [*content, {"type": "text", "text": "after"}]},
        {"role": "assistant", "tool_calls": [{"id": "a", "function": {"name": "look", "arguments": "{}"}}]},
        {"role": "tool", "tool_call_id": "a", "content": [{"type": "image_url", "image_url": small}]},
    ]
    seeing.chat(True, messages=messages)
    assert script.prompts[-1] == script.prompts[-2]
    assert sorted(script.images) == [((32, 16), (0, 0, 255)), ((64, 32), (255, 0, 0))]
    assert seeing.http.get("/v1/models").json()["models"][0]["input_modalities"] == ["text", "image"]


@pytest.mark.parametrize("template", list(OWN_FILES))
def test_an_image_passes_through_every_kind_of_template(seeing, script, template):
    seeing.use(template)
    seeing.respond(
        input=[user(part(RED)), CALL, {"type": "function_call_output", "call_id": "a", "output": [part(RED)]}]
    )
    assert shown(script).count("|########|") == 2


def test_a_follow_up_hits_the_cache_and_another_image_does_not(seeing, script):
    def cached(response):
        return response["usage"]["input_tokens_details"]["cached_tokens"]

    large = Image.new("RGB", (640, 320), "green")
    first = seeing.respond(input=[user(part(large), "What is it?")])
    stored = seeing.respond(input="And?", previous_response_id=first["id"])
    resent = seeing.respond(input=[user(part(large), "What is it?"), *first["output"], user("So?")])
    assert min(cached(stored), cached(resent)) >= first["usage"]["input_tokens"] > 800
    assert len(script.images) == 1
    large.putpixel((9, 9), (1, 2, 3))
    assert cached(seeing.respond(input=[user(part(large), "What is it?")])) < 20
    items = seeing.http.get(f"/v1/responses/{first['id']}/input_items").json()["data"]
    assert items[0]["content"][0]["image_url"].startswith("data:image/png")


def test_an_image_that_was_forgotten_is_embedded_anew_and_no_old_id_is_left(seeing, script):
    first = seeing.respond(input=[user(part(RED))])
    old = {id for id in script.prompts[-1] if id >= 10**9}
    seeing.service._gallery._pictures.clear()
    assert seeing.respond(input="And?", previous_response_id=first["id"])["status"] == "completed"
    assert (len(script.images), old & set(script.prompts[-1])) == (2, set())


def test_an_owner_never_gets_anothers_embedding(seeing, script):
    items = [Message("user", [InputImage(data_url(RED))])]
    for owner in ("ada", "bob", "ada"):
        seeing.run(seeing.service._gallery.show(seeing.engine, owner, items))
    assert len(script.images) == 2


def test_text_cannot_pass_for_an_image(seeing, script):
    seeing.respond(input=[user(part(RED))])
    (picture,) = seeing.service._gallery._pictures.values()
    seeing.respond(input=[user(picture.marker, part(RED), PICTURE)])
    assert shown(script).count("|########|") == 1 and picture.marker in script.decode(script.prompts[-1])


def test_an_aligned_image_is_spelt_for_its_position():
    assert [Picture("a", [[1, 9], [9]], 0).ids_at(position) for position in (4, 5)] == [[1, 9], [9]]


def test_images_beyond_the_context_are_not_embedded(seeing, script):
    images = [user(part(Image.new("L", (2048, 2048), shade))) for shade in range(6)]
    assert seeing.refusal("responses", {"input": images})["code"] == "context_length_exceeded"
    assert seeing.respond(input=images, truncation="auto")["status"] == "completed"
    assert [pixel[0] for _, pixel in script.images] == [5, 4]


def turned():
    (exif := Image.Exif())[ExifTags.Base.Orientation] = 6
    return data_url(RED, exif=exif)


@pytest.mark.parametrize(
    ("url", "detail", "size", "pixel"),
    [
        (turned(), "auto", (32, 64), (255, 0, 0)),
        (data_url(Image.new("RGBA", (16, 16))), "auto", (16, 16), (255, 255, 255)),
        (data_url(Image.new("P", (16, 16)), "GIF", transparency=0), "auto", (16, 16), (255, 255, 255)),
        (data_url(Image.new("I;16", (16, 16), 257 * 100)), "auto", (16, 16), (100, 100, 100)),
        (data_url(Image.new("CMYK", (16, 16), (0, 0, 0, 255)), "JPEG"), "high", (16, 16), (0, 0, 0)),
        (data_url(RED, "WEBP", lossless=True), "auto", (64, 32), (255, 0, 0)),
        (data_url(Image.new("L", (2048, 512))), "low", (1024, 256), (0, 0, 0)),
        (data_url(Image.new("1", (8192, 2048))), "auto", (4096, 1024), (0, 0, 0)),
        (data_url(Image.new("1", (2560, 2048))), "original", (2560, 2048), (0, 0, 0)),
        (f"DATA:image/jpeg;BASE64,{base64.encodebytes(file_of(RED)).decode()}", "auto", (64, 32), (255, 0, 0)),
        (f"data:;base64,{base64.urlsafe_b64encode(file_of(RED)).decode().rstrip('=')}", "auto", (64, 32), (255, 0, 0)),
        (f"data:image/png,{quote(file_of(RED))}", "auto", (64, 32), (255, 0, 0)),
    ],
    ids=range(12),
)
def test_the_model_sees_what_a_person_would(seeing, script, url, detail, size, pixel):
    seeing.chat(
        messages=[{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url, "detail": detail}}]}]
    )
    assert script.images == [(size, pixel)]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("", "no `image_url`"),
        ("data:image/png;base64,AAAA", "damaged"),
        ("data:image/png;base64,A", "base64"),
        (data_url(RED)[:-60], "damaged"),
        (data_url(RED, "TIFF"), "none of PNG"),
        (data_url(Image.new("1", (8001, 8000))), "more than 64,000,000 pixels"),
        (data_url(Image.new("RGB", (1, 1))), "smaller than a patch"),
        ("file:///image.png", "must begin with data:"),
        ("image.png", "must begin with data:"),
    ],
    ids=range(9),
)
def test_a_bad_image_is_refused_with_its_cause(seeing, script, url, cause):
    error = seeing.refusal("responses", {"input": [user(part(url))]})
    assert (error["code"], cause in error["message"], script.prompts) == ("invalid_image", True, [])


def test_too_many_images_are_refused_before_any_is_read(seeing, script):
    error = seeing.refusal("responses", {"input": [user(*[part(RED)] * (gallery.MOST_IMAGES + 1))]})
    assert ("500 images" in error["message"], script.images) == (True, [])


def test_a_damaged_file_never_raises_anything_but_a_refusal():
    chance, outcomes = random.Random(0), set()
    for format in decoding.FORMATS * 100:
        data = bytearray(file_of(RED, format))
        data[chance.randrange(min(len(data), 200))] = chance.randrange(256)
        try:
            (width, height), pixels = decoding.decode(bytes(data), "low")
            outcomes.add(len(pixels) == 3 * width * height)
        except fetching.BadImage:
            outcomes.add("refused")
    assert outcomes == {True, "refused"}


def test_a_listed_host_is_fetched_and_its_image_is_known_by_its_bytes(seeing, script, sites, monkeypatch):
    site = sites[0]
    for url in (f"http://{site.host}/a.png", f"http://{site.host}/to//b.png", data_url(RED)):
        seeing.respond(input=[user(part(url))])
    monkeypatch.setattr(site, "image", RED.convert("L"))
    seeing.respond(input=[user(part(f"http://{site.host}/a.png"))])
    assert [pixel for _, pixel in script.images] == [(255, 0, 0), (76, 76, 76)]


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("http://{other}/a.png", "server.image_hosts"),
        ("http://{listed}@{other}/a.png", "server.image_hosts"),
        ("http://{listed}/to/http://{other}/a.png", "server.image_hosts"),
        ("http://{listed}/loop", "redirected more than"),
        ("http://{listed}/missing", "answered 404"),
        ("http://{listed}/endless", "larger than 20 MiB"),
        ("http://{listed}/zipped", "damaged"),
        ("http://{listed}/slow", "took more than"),
    ],
)
def test_fetching_has_limits_and_no_other_host_is_contacted(seeing, script, sites, monkeypatch, url, cause):
    if "slow" in url:
        monkeypatch.setattr(fetching, "FETCH_SECONDS", 0.3)
    url = url.format(listed=sites[0].host, other=sites[1].host)
    assert cause in seeing.refusal("responses", {"input": [user(part(url))]})["message"]
    assert sites[1].asked == []
