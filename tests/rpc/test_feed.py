from kuntur._rpc.feed import AdKey, Feed
from kuntur.classad._ad import Ad


def test_a_long_lane_delays_no_other_and_ads_without_one_go_first():
    feed = Feed(lambda _key: Ad.of(Padding="x" * 1000))
    for number in range(1000):
        feed.mark(AdKey("demand", f"ada {number}"), "ada")
    feed.mark(AdKey("demand", "bob 0"), "bob")
    feed.mark(AdKey("submitter", "bob"))
    names = [change.name for change in feed.next_page()]
    assert (names[:4], feed.behind) == (["bob", "ada 0", "bob 0", "ada 1"], True)
    while feed.behind:
        names += [change.name for change in feed.next_page()]
    assert len(set(names)) == len(names) == 1002
