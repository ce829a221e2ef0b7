"""Unless a test says otherwise, the expected text is what HTCondor prints."""

import json
import shlex
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kuntur._cli.listing import q, status
from kuntur._cli.listing.views import chosen_view
from kuntur._errors import KunturError
from kuntur._rpc.ads import project
from kuntur.classad._ad import Ad
from kuntur.classad._formats import read_ads
from tests.cli.listing.ads import job, sample

JOB = job(2, status=2, Rank=0.0, Leave=False, DiskUsage=45, Path='C:\\a "b"', Zero=0)
JOB.set_text("RequestDisk", "DiskUsage")
JOB.set_text("Requirements", "TARGET.Memory >= 1")


def view(options):
    words = shlex.split(options) if isinstance(options, str) else options
    return chosen_view(q.SYNTAX.parse(words, "q"), jobs=True)


def listed(options, *ads):
    """Only what the view asks for reaches it."""
    chosen = view(options)
    return "".join(chosen.write(Ad(project(ad, chosen.projection())) for ad in ads))


def test_parsl_reads_an_id_and_a_status_from_every_line():
    assert listed("42.0 43.0 -af:jr JobStatus", job(42, 0, 2), job(43, 0, 4)) == "42.0 2\n43.0 4\n"
    assert listed("42.0 -af:jr JobStatus") == ""


@pytest.mark.parametrize(
    ("modifiers", "expected"),
    [
        ("", "alice undefined 1 45\n"),
        (":j", "2.0 alice undefined 1 45\n"),
        (":V", '"alice" undefined 1 45\n'),
        (":r", '"alice" undefined ProcId + 1 DiskUsage\n'),
        (":,", "alice, undefined, 1, 45\n"),
        (":t", "alice\tundefined\t1\t45\n"),
        (":n", "alice\n undefined\n 1\n 45\n"),
        (":g", "\naliceundefined145\n"),
        (":ng", "\nalice\nundefined\n1\n45\n"),
        (":jl", "ID = 2.0 Owner = alice Foo = undefined ProcId+1 = 1 RequestDisk = 45\n"),
        (":lV,", 'Owner = "alice", Foo = undefined, ProcId+1 = 1, RequestDisk = 45\n'),
        (
            ":lrng",
            '\nOwner = "alice"\nFoo = undefined\nProcId+1 = ProcId + 1\nRequestDisk = DiskUsage\n',
        ),
    ],
)
def test_autoformat_modifiers(modifiers, expected):
    assert listed(f"-af{modifiers} Owner Foo ProcId+1 RequestDisk", JOB) == expected


def test_headings_line_up_with_every_row():
    assert listed("-af:jh Foo JobStatus", JOB) == (
        " ID      Foo       JobStatus\n   2.0   undefined 2\n"
    )
    assert listed("-af:h A B") == "A B\n"


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ("Rank", "0.0"),
        ("leave", "false"),
        ("1.0/3", "0.3333333333333333"),
        ('{1,"a"}', '{ 1,"a" }'),
        ("Path", 'C:\\a "b"'),
        ("1/Zero", "error"),
        ("MY.DiskUsage", "45"),
        ('eval(strcat("Disk", "Usage"))', "45"),
        ("time() > QDate - 10000000000", "true"),
        ("CurrentTime > 0", "true"),
    ],
)
def test_values(field, expected):
    assert listed(["-af", field], JOB) == expected + "\n"


def test_only_what_is_printed_is_fetched():
    assert view("-af:j Owner 'time() - QDate'").projection() == [
        *("ClusterId", "ProcId", "Owner", "qdate")
    ]
    assert view("-af 1+1").projection() == ["MyType"]
    assert view("-long").projection("Name") == []


@pytest.mark.parametrize(
    ("form", "field", "expected"),
    [
        (r"<%d\n", "ClusterId", "<2\n"),
        ("%ld", "2.5", "2"),
        ("%i", "true", "1"),
        ("%x", "RequestDisk", "2d"),
        ("%u", "0-1", "18446744073709551615"),
        ("%c", "RequestDisk", "-"),
        ("<%5.2f", "ClusterId", "< 2.00"),
        (r"[%-8s]\t%%", "Owner", "[alice   ]\t%"),
        ("%.3s", "Owner", "ali"),
        ("%s", "ClusterId", "2"),
        ("%s", "Requirements", "TARGET.Memory >= 1"),
        ("%v", "Foo", "undefined"),
        ("%6v", "RequestDisk", "    45"),
        ("%V", "Owner", '"alice"'),
        ("%r", "Foo+1", "Foo + 1"),
        ("%T", "RequestDisk", "  0+00:00:45"),
        ("%Y", "QDate", "12/25 06:10"),
        (r"x\101\x42\\n", "Foo", "xAB\\n"),
        (r"<%d\n", "Owner", ""),
        (r"<%s\n", "Foo", ""),
        (r"<%5.2f\n", "Foo", "     "),
        ("%d", 'real("INF")', ""),
    ],
)
def test_printf(form, field, expected):
    assert listed(["-format", form, field], JOB) == expected


def test_formats_follow_one_another():
    assert listed(r"-format %d. ClusterId -format '%d\n' ProcId", job(1), job(2, 3)) == "1.0\n2.3\n"
    assert listed("-format '%d ' ClusterId -af Owner ProcId", JOB) == "2  alice 0\n"


@given(
    st.text("%%%-+ #0.19*lsdvxcfnTYr\\(", max_size=8),
    st.sampled_from(["Owner", "QDate", "0-2.5", "1e300", "Foo", "{1}", "9223372036854775807"]),
)
def test_a_format_prints_or_is_refused(form, field):
    try:
        text = listed(["-format", form, field], JOB)
    except KunturError:
        return
    assert len(text) < 11_000


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("-format '%s %s' Owner", "more than one conversion"),
        ("-format %n Owner", "not a conversion"),
        ("-format %*d Owner", "not a conversion"),
        ("-format 100% Owner", "not a conversion"),
        ("-format %99999999999d ProcId", "wider than"),
        ("-af 1+", "in '1\\+' after -af"),
        ("-af:x Owner", "'x' is not a modifier"),
        ("-af:lh Owner", "both 'l' and 'h'"),
        ("-af Owner -json", "more than one form"),
        ("-xml -json", "more than one form"),
        ("-long:yaml", "'yaml' is not a form"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(KunturError, match=cause):
        view(options)


def test_slots_have_no_job_id():
    with pytest.raises(KunturError, match="'j' is not a modifier"):
        chosen_view(status.SYNTAX.parse(["-af:j", "Name"], "status"), jobs=False)


def test_attributes_leaves_out_what_they_refer_to():
    assert listed("-l -attributes RequestDisk,Foo,Cmd", JOB) == (
        'Cmd = "/bin/sleep"\nRequestDisk = DiskUsage\n\n'
    )


@pytest.mark.parametrize("form", ["-long", "-json", "--long --json", "-jsonl", "-long:new"])
def test_whole_ads_read_back(form):
    ads = [sample("completed-job"), sample("dynamic-slot")]
    assert [ad.texts() for _, ad in read_ads(listed(form, *ads))] == [ad.texts() for ad in ads]


def test_json_and_xml_suit_their_parsers():
    ads = [job(1, Note='<a href="x">\n\x1b&'), job(2)]
    assert json.loads(listed("-json", *ads))[0]["Note"] == '<a href="x">\n\x1b&'
    assert [json.loads(line)["ClusterId"] for line in listed("-jsonl", *ads).splitlines()] == [1, 2]
    document = ElementTree.fromstring(listed("-xml", *ads))
    assert [each.text for each in document.findall("c/a[@n='ClusterId']/i")] == ["1", "2"]


def test_empty_listings():
    assert listed("-long") == listed("-json") == ""
    assert len(ElementTree.fromstring(listed("-xml"))) == 0


@pytest.mark.parametrize("options", ["-af Owner", "-af:h Owner", "-long", "-json", "-xml"])
def test_output_starts_before_the_listing_ends(options):
    jobs = (job(cluster) for cluster in range(2000))
    next(view(options).write(jobs))
    assert next(jobs, None) is not None
