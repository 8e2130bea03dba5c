import pytest

from simcore.errors import InputError
from simcore.network import Protocol, load_platform, parse_platform_xml, with_settings
from simcore.network.hostfile import parse_hostfile
from simcore.traces import place_ranks
from tests.needs import DATA
from tests.simcore.network.platforms import NESTED, cluster_xml, names, parse, wrapped

CALIBRATED = DATA / "platforms" / "calibrated.xml"


def test_hosts_keep_their_declared_order_cores_and_speed():
    platform = parse_platform_xml(NESTED, "nested.xml")
    assert platform.hosts[2:5] == ["c2", "c7", "t0"]
    chosen = platform.host_indices(["c7", "k2", "a"])
    assert (platform.cores[chosen].tolist(), platform.speed[chosen].tolist()) == ([4, 1, 1], [1e9, 2e9, 3e9])
    with pytest.raises(InputError, match="no host 'top'"):
        platform.host_indices(["top"])


def test_tables_take_the_row_strictly_below_the_size():
    protocol = load_platform(CALIBRATED).protocol
    assert protocol.latency_factor([16, 8192, 8193, 10**9]).tolist() == [1.0, 1.0, 1.3, 3.1]
    assert protocol.isend_overhead([0, 1000, 8193]) == pytest.approx([1.5e-7, 1.9e-7, 3e-7], rel=1e-12)
    assert (protocol.eager_threshold, protocol.detached_threshold, protocol.cross_traffic) == (8192, 32768, 0)
    assert Protocol().bandwidth_factor([0, 257, 258]).tolist() == [1, 0.812084, 0.338112]
    assert protocol.send_overhead and not Protocol().send_overhead


def test_version_3_spellings_and_options_that_have_no_effect():
    platform = parse_platform_xml(
        """<platform version="3"><config>
        <prop id="network/TCP_gamma" value="1000"/><prop id="smpi/async_small_thres" value="64"/>
        <prop id="network/sender_gap" value="0"/></config>
        <AS id="z" routing="full"><host id="a" power="1E9" state="ON"/><host id="b" power="1E9"/>
        <link id="l" bandwidth="1.25E8" sharing_policy="FULLDUPLEX"/>
        <route src="a" dst="b"><link_ctn id="l" direction="UP"/></route></AS></platform>""",
        "old.xml",
    )
    assert (platform.protocol.tcp_gamma, platform.protocol.eager_threshold) == (1000, 64)
    assert names(platform, "b", "a") == "l_DOWN"
    assert [warning.partition(":")[0] for warning in platform.warnings] == [
        'old.xml, line 3, <prop id="network/sender_gap">'
    ]


def test_a_route_may_name_a_cluster_link_and_leave_out_routers():
    route = '<zoneRoute src="c" dst="d"><link_ctn id="c_link_3" direction="DOWN"/></zoneRoute>'
    platform = parse(f'<zone id="z" routing="Full">{cluster_xml()}{cluster_xml(id="d", prefix="m")}{route}</zone>')
    assert names(platform, "m0", "n1") == "d_link_0_UP c_link_3_UP c_link_1_DOWN"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('gw_dst="t1"', 'gw_dst="k1"', "line 31, <zoneRoute>: gw_dst='k1' is not a host or router inside 'site'"),
        ('gw_dst="t1"', 'gw_dst="tt_router"', "line 31.*other clusters have none"),
        ('"FATPIPE"', '"WIFI"', "line 28.*Wi-Fi is not modelled"),
        ('routing="Cluster"', 'routing="Vivaldi"', "Vivaldi coordinates are not modelled"),
        ('<host id="b"', '<host id="b" speed_file="b.txt"', "speed_file: resources that vary over time"),
        ('<host id="b"', '<host id="b" state="OFF"', "state: resources that vary over time"),
        ('<router id="top"/>', '<trace id="top"/>', "vary over time"),
        ('<router id="top"/>', '<include file="more.xml"/>', "other files are not read"),
        ('<router id="top"/>', '<routr id="top"/>', "did you mean 'router'"),
        ("loopback_bw", "loopback_bandwidth", "did you mean 'loopback_bw'"),
        ('bb_bw="2GBps"', 'bb_bw="2KBps"', "line 6.*bb_bw: '2KBps' is not a bandwidth"),
        ('bb_bw="2GBps"', 'bb_bw="1e-320"', "line 6.*bb_bw: '1e-320' is out of range"),
        ('<host id="b"', '<host id="c7"', "line 23.*'c7' is declared twice"),
        ("0-2,7", "0-2,1", "'c1' is declared twice"),
        ('<link id="z"', '<link id="x"', "'x' is declared twice"),
        ('<link_ctn id="z"', '<link_ctn id="w"', "line 33.*no link 'w'"),
        (' direction="UP"', "", "SPLITDUPLEX; say which direction"),
        ('<link_ctn id="z"', '<link_ctn id="z" direction="UP"', "remove direction"),
        ("</route>", '</route><route src="b" dst="a"/>', "between 'b' and 'a' is declared twice"),
        ('"3,2"', '"3,3"', "needs 9 hosts, but radical lists 6"),
        ("0-2,7", "0-99999999999", "exceed the limit of 4,194,304"),
        ("2;2,2;1,2;1,2", "2;2,2;1,99999999;1,2", "more than 67,108,864 links"),
        ('"TORUS" topo_parameters="3,2"', '"DRAGONFLY" topo_parameters="3,1;1,1;2,1;1"', "3 groups needs"),
        ('version="4.1"', 'version="5"', "versions 3, 4 and 4.1 are"),
        ("</platform>", "", "not well-formed XML: .*line 37"),
        ('SYSTEM "https://simgrid.org/simgrid.dtd"', '[<!ENTITY a "aaaa">]', "line 2: the entity 'a' is not expanded"),
        ('bb_bw="2GBps"', 'bb_bw="2&giga;Bps"', "the entity 'giga' is not expanded"),
        ('<router id="top"/>', '<zone id="deep" routing="Full">' * 100, "nest more than 64 deep"),
    ],
)
def test_errors_name_the_place_and_the_cause(old, new, message):
    assert old in NESTED
    with pytest.raises(InputError, match=f"^nested.xml.*{message}"):
        parse_platform_xml(NESTED.replace(old, new), "nested.xml")


def test_the_doctype_is_never_read(tmp_path):
    dtd = tmp_path / "simgrid.dtd"
    dtd.write_text('<!ENTITY a "if this were read, its declaration would be refused">')
    text = f'<!DOCTYPE platform SYSTEM "{dtd.as_uri()}"><!-- &a; -->{wrapped(cluster_xml(2))}'
    assert parse_platform_xml(text, "test.xml").hosts == ["n0", "n1"]


def test_settings_change_a_file_as_an_edit_would():
    changed = with_settings(with_settings(CALIBRATED, {"bandwidth": "200Gbps"}), {"protocol.eager_threshold": "1k"})
    edited = CALIBRATED.read_text().replace("12.5GBps", "25GBps").replace('value="8192"', 'value="1024"')
    expected = parse_platform_xml(edited, "edited.xml")
    assert changed.protocol == expected.protocol
    assert changed.links.bandwidth.tolist() == expected.links.bandwidth.tolist()


@pytest.mark.parametrize("key", ["taper", "backbone_latency"])
def test_a_setting_that_would_change_nothing_is_refused(key):
    with pytest.raises(InputError, match=rf"calibrated\.xml: .*{key}"):
        with_settings(CALIBRATED, {key: 0.01})


def test_default_hosts_are_sorted_bytewise():
    platform = parse(cluster_xml(12))
    assert [platform.hosts[host] for host in place_ranks(platform, 5)] == ["n0", "n1", "n10", "n11", "n2"]


@pytest.mark.parametrize(
    "text", ["n3:2\nn1\n", "n3\n\nn3\nn1", "\ufeff# ours\r\nn3 slots=2 max_slots=4 # big\r\n\tn1 \r\n"]
)
def test_hostfiles_as_people_write_them(tmp_path, text):
    (tmp_path / "hosts").write_bytes(text.encode())
    assert parse_hostfile((tmp_path / "hosts").read_bytes(), "hosts", parse(cluster_xml())) == ["n3", "n3", "n1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("n0\nn9:2", "line 2: test.xml has no host 'n9'"),
        ("n0 n1", "line 1: cannot read 'n0 n1'"),
        ("n0:999999999", "the limit"),
        ("# none", "lists no hosts"),
    ],
)
def test_bad_hostfiles(tmp_path, text, message):
    (tmp_path / "hosts").write_text(text)
    with pytest.raises(InputError, match=message):
        parse_hostfile((tmp_path / "hosts").read_bytes(), "hosts", parse(cluster_xml()))
