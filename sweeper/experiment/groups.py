"""Where Hydra finds the files and the config groups of an experiment."""

import os
import posixpath
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from hydra.core.default_element import ConfigDefault, GroupDefault, InputDefault
from hydra.core.object_type import ObjectType
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from simcore.errors import InputError, unknown
from sweeper.experiment import received
from sweeper.experiment.defaults import Repository
from sweeper.experiment.files import CONF, Document, group_file, group_options
from sweeper.inputs import values
from sweeper.inputs.errors import blamed
from sweeper.inputs.files import read_file
from sweeper.inputs.yaml_file import package_header, parse_yaml

PACKAGED_GROUPS = ("cluster", "experiment")


def hydra_setting(where: str, setting: str) -> InputError:
    if "launcher" in setting:
        return InputError(f"{where}: Dask runs the sweep, not a Hydra launcher; write cluster=slurm or cluster=local")
    return InputError(f"{where}: Hydra's own settings have no effect; name the result folder with `out=`")


def find_yaml(name: str, folders: Iterable[Path]) -> Path | None:
    paths = (folder / f"{name}{suffix}" for folder in folders for suffix in ("", ".yaml", ".yml"))
    return next(filter(os.path.isfile, paths), None)


class ExperimentRepository(Repository):
    """For one composition. `search` has the user's folders that hold groups."""

    def __init__(self, search: Sequence[Path], trust_code: bool) -> None:
        super().__init__(self._extended)
        self.search = search
        self.trusted = True  # Until a result's file is read without consent.
        self._documents: dict[Path, Document] = {}
        self.clusters: dict[str, str] = {}  # The one that each file chooses, by the file's name.
        self._trust_code = trust_code
        self._declared: set[str] = set()  # The packaged groups that a `defaults` list has named so far.

    def read(self, path: Path) -> Document:
        content = read_file(path)
        if received.is_of_a_result(path, content) and not self._trust_code:
            self.trusted = False
        if (file := path.resolve()) not in self._documents:
            parsed = parse_yaml(content, str(path))
            self._documents[file] = Document(str(path), path.parent, parsed, package_header(content))
        return self._documents[file]

    def _extended(self, name: str, parent: Document) -> Document:
        """Beside the file that names it, or else in its group. As in Hydra, /name starts from the search path."""
        roots = [*self.search, CONF]
        if name.startswith("/"):
            path = find_yaml(name.lstrip("/"), [*roots, Path("/")])
        else:
            path = find_yaml(name, [parent.folder, *(root / parent.group for root in roots), CONF / "experiment"])
        if name.lstrip("/") == "config" and str(path) in ("None", parent.name, str(CONF / "config.yaml")):
            return Document(parent.name, parent.folder, {})  # Every experiment extends the packaged one anyway.
        if path is None:
            raise InputError(f"{parent.name}: defaults: cannot find {name!r}; check its name")
        return self.read(path)

    def document(self, config_path: str) -> Document | None:
        if numbered := super().document(config_path):
            return numbered
        group, _, option = config_path.rpartition("/")
        if group in PACKAGED_GROUPS and option in self.get_group_options(group):
            path: Path | None = group_file(group, option, self.search)
        else:
            path = find_yaml(config_path, self.search)
        document = self.read(path) if path else None
        if document and group == "experiment" and not document.package:
            return document._replace(package="_global_")
        return document

    def group_exists(self, config_path: str) -> bool:
        return config_path in PACKAGED_GROUPS or any(map(os.path.isdir, (root / config_path for root in self.search)))

    def get_group_options(self, group_name: str, results_filter: ObjectType | None = None) -> list[str]:
        return group_options(group_name, self.search)

    def entries(self, document: Document) -> list[InputDefault]:
        """The file's `defaults`, with the choice that its key `cluster` makes."""
        if not self.trusted:  # Now, because Hydra resolves ${...} in this list.
            received.check_interpolations(document)
        entries, section = super().entries(document), document.keys.get("cluster")
        option = section if isinstance(section, str) else cluster_kind(section)
        listed = [entry.value for entry in entries if isinstance(entry, GroupDefault) and entry.group == "/cluster"]
        if listed and not isinstance(section, str):
            self.clusters[document.name] = str(listed[-1])
        elif option:
            self.clusters[document.name] = option
            if "cluster" not in self._declared:
                entries.append(GroupDefault(group="/cluster", value=option, override=True))
        entries = list(filter(self._is_first_choice, entries))
        return sorted(entries, key=lambda entry: entry.is_override())

    def entry(self, item: Any, parent: Document, package: str | None = None) -> InputDefault:
        if isinstance(item, Document):
            return self.include(item)
        if isinstance(item, dict):
            with blamed(f"{parent.name}: defaults"):
                return self._choice(item, parent)
        if isinstance(item, str) and "${" in item:
            path, _, package = item.partition("@")
            return ConfigDefault(path=path, package=package or None)
        if isinstance(item, str) and "@" in item and not find_yaml(item, [parent.folder]):
            item, _, package = item.rpartition("@")
        return super().entry(item, parent, package)

    def _choice(self, item: dict[Any, Any], parent: Document) -> InputDefault:
        """An item such as `sizes: small` or `override cluster: slurm`."""
        typed = {str(key): str(value) if type(value) in (int, float) else value for key, value in item.items()}
        try:
            [entry] = self._create_defaults_list(parent.name, OmegaConf.create([typed]))
        except (ValueError, AssertionError, OmegaConfBaseException):
            raise InputError(f"{item!r} is not one choice from a group; write `- cluster: slurm`") from None
        assert isinstance(entry, GroupDefault)
        group = str(entry.group).lstrip("/")
        if group.partition("/")[0] == "hydra":
            raise hydra_setting(group, group)
        if group == "platform":
            keys = {"platforms": values.listed(entry.value)} if entry.value else {}
            return self.include(Document(parent.name, parent.folder, keys))
        if group == "experiment" and group in self._declared and isinstance(entry.value, str) and not entry.override:
            return super().entry(f"/experiment/{entry.value}", parent)  # An experiment may extend another.
        if group in PACKAGED_GROUPS:
            entry.group = f"/{group}"
        elif not entry.optional and not any(map(self.group_exists, (group, posixpath.join(parent.group, group)))):
            folders = {path.parent.name for root in self.search for path in root.glob("*/*.y*ml")}
            raise unknown("group", group, sorted({*PACKAGED_GROUPS, "platform", *folders}))
        return entry

    def _is_first_choice(self, entry: InputDefault) -> bool:
        """A packaged group needs no `override`. Hydra reads the file that counts most first, so its choice stays."""
        if not isinstance(entry, GroupDefault) or entry.override or entry.package:
            return True
        if (group := str(entry.group).lstrip("/")) in self._declared:
            return False
        if group in PACKAGED_GROUPS:
            self._declared.add(group)
        return True

    def append(self, group: str) -> None:
        """The command line adds this packaged group with `+`, so no file's choice from it counts."""
        self._declared.add(group)


def cluster_kind(section: Any) -> str | None:
    return str(section["kind"]) if isinstance(section, dict) and section.get("kind") else None
