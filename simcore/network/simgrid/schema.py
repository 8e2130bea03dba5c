"""Which elements and attributes a file may have, so that nothing that matters is ignored."""

from simcore.errors import suggestion
from simcore.network.simgrid.document import Element

_VERSIONS = ("3", "3.0", "4", "4.0", "4.1")
_ROUTE = "src dst symmetrical"
_LINK = "id bandwidth latency"
_HOSTS = "id prefix suffix radical speed bw lat"
# Tag -> its attributes, and the tags inside it.
_SCHEMA = {
    tag: (attributes.split(), children.split())
    for tag, (attributes, children) in {
        "platform": ("version", "config zone cluster"),
        "config": ("id", "prop"),
        "prop": ("id value", ""),
        "zone": (
            "id routing",
            "zone cluster cabinet host router link backbone host_link route zoneRoute bypassRoute bypassZoneRoute prop",
        ),
        "cluster": (
            f"{_HOSTS} core sharing_policy topology topo_parameters bb_bw bb_lat bb_sharing_policy router_id "
            "limiter_link loopback_bw loopback_lat",
            "prop",
        ),
        "cabinet": (_HOSTS, ""),
        "host": ("id speed core pstate coordinates", "prop"),
        "router": ("id coordinates", ""),
        "link": (f"{_LINK} sharing_policy", "prop"),
        "backbone": (_LINK, ""),
        "host_link": ("id up down", ""),
        "route": (_ROUTE, "link_ctn"),
        "zoneRoute": (f"{_ROUTE} gw_src gw_dst", "link_ctn"),
        "bypassRoute": (_ROUTE, "link_ctn"),
        "bypassZoneRoute": (f"{_ROUTE} gw_src gw_dst", "link_ctn"),
        "link_ctn": ("id direction", ""),
    }.items()
}
_NO_EFFECT = ("actor", "disk", "storage", "storage_type", "mount")
# Version 3 attributes, with the values that change nothing.
_NEUTRAL = {"state": ("on",), "availability": ("1", "1.0")}
_VARYING = "resources that vary over time are not modelled; remove it"
_VIVALDI = "Vivaldi coordinates are not modelled; declare hosts, links and routes"
_WIFI = "Wi-Fi is not modelled; use wired links"
_REFUSED_TAGS = {
    "trace": _VARYING,
    "trace_connect": _VARYING,
    "random": _VARYING,
    "peer": _VIVALDI,
    "include": "other files are not read; paste the content here",
}
_REFUSED_VALUES = {
    ("routing", "vivaldi"): _VIVALDI,
    ("routing", "wifi"): _WIFI,
    ("routing", "wi-fi"): _WIFI,
    ("sharing_policy", "wifi"): _WIFI,
}


def check_schema(root: Element) -> None:
    if root.tag != "platform":
        raise root.error('this is not a SimGrid platform, which starts with <platform version="4.1">')
    if root.text("version").strip() not in _VERSIONS:
        raise root.error(f"version {root.text('version')!r:.20} is not read; versions 3, 4 and 4.1 are")
    _check(root)


def _check(element: Element) -> None:
    attributes, children = _SCHEMA[element.tag]
    for key, value in element.attributes.items():
        if reason := _REFUSED_VALUES.get((key, value.lower())):
            raise element.error(f'{key}="{value}": {reason}')
        if key in attributes or value.lower() in _NEUTRAL.get(key, ()):
            continue
        if key.endswith("_file") or key in _NEUTRAL:
            if value:
                raise element.error(f"{key}: {_VARYING}")
        else:
            raise element.error(f"the attribute {key:.80} is unknown; {suggestion(key, attributes)}")
    element.children = [child for child in element.children if child.tag not in _NO_EFFECT]
    for child in element.children:
        if child.tag in _REFUSED_TAGS:
            raise child.error(_REFUSED_TAGS[child.tag])
        if child.tag not in children:
            fix = suggestion(child.tag, children) if children else "remove it"
            raise child.error(f"this does not belong in <{element.tag}>; {fix}")
        _check(child)
