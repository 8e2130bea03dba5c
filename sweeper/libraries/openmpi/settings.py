"""The MCA settings that the installed Open MPI has before any flag is given."""

import re
import subprocess
from collections.abc import Mapping
from contextlib import suppress

SWITCHES = {"tuned": "coll_tuned_use_dynamic_rules", "han": "coll_han_use_dynamic_file_rules"}
OFF = ("", "0", "false", "ignore", "default")
_VALUE = re.compile(r'^mca:coll:\w+:param:(\w+):value:"?(.*?)"?$', re.MULTILINE)


def read_settings() -> dict[str, str]:
    """Those of the build, of the site's and the user's files, and of the environment. Empty without `ompi_info`."""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["ompi_info", "--param", "coll", "all", "--level", "9", "--parsable"]
        printed = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=60).stdout
        return dict(_VALUE.findall(printed))
    return {}


def loaded_file(settings: Mapping[str, str], component: str) -> str:
    """The path of the component's rules file in a plain run, if it has one."""
    is_on = settings.get(SWITCHES[component], "") not in OFF
    return settings.get(f"coll_{component}_dynamic_rules_filename", "") if is_on else ""
