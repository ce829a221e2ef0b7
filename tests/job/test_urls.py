import pytest

from kuntur._job import urls


@pytest.mark.parametrize(
    ("url", "shown", "name"),
    [
        ("https://ada:pw@host:8/a/b%20c.txt?k=v/w#f", "https://host:8/a/b%20c.txt", "b c.txt"),
        ("https://ada:p/w?@host/x", "https://host/x", "x"),
        ("HTTP://[::1]:80/a@b", "http://[::1]:80/a@b", "a@b"),
        ("box://data.csv?k=v", "box://data.csv", "data.csv"),
        ("file:///a/%ff", "file:///a/%ff", "\udcff"),
        (*[f"docker://debian@sha256:{'a' * 64}/x"] * 2, "x"),
        ("http://host", "http://host", ""),
        ("http://host/a/", "http://host/a/", ""),
        ("http://host/%2E%2e", "http://host/%2E%2e", ""),
        ("http://host/..%2Fx", "http://host/..%2Fx", ""),
        ("http://host/a%00", "http://host/a%00", ""),
    ],
)
def test_what_is_shown_of_a_url_and_what_its_file_is_called(url, shown, name):
    assert (urls.public(url), urls.file_name(url)) == (shown, name)


def test_names_go_before_a_query_and_stay_names():
    assert urls.below("http://b/d/?k=v", ["a b", "c=?#"]) == "http://b/d/a%20b/c%3D%3F%23?k=v"
    assert urls.below("s3://b/d/?k=v", ["a b", "c=?#"]) == "s3://b/d/a b/c=%3F%23?k=v"


def test_a_known_urls_secrets_are_found_on_their_own():
    url = "box://ada:p%40ss@host/x?dl=1&sig=abc%2Fdefg"
    said = f"1: {url} refused p@ss, abc/defg and YWRhOnBAc3M= at http://u:p@other/y?z"
    assert urls.without_secrets(said, [url]) == (
        "1: box://host/x refused ..., ... and ... at http://other/y"
    )
