"""The members of a `.pt2` archive: its program as JSON, its weights, and its example inputs."""

import io
import json
import pickle
import re
import warnings
import zipfile
from typing import Any

import torch

from graphmin_widget._torch import export_archive
from graphmin_widget.errors import GraphminError
from graphmin_widget.importers.pt2_graph import spec_from

LARGEST_UNPACKED = 16 * 2**30
LARGEST_JSON = 256 * 2**20
_SPARE_ITEMS, _ITEMS_PER_NODE = 2_000_000, 1000  # of JSON
_MOST_INFLATION = 200  # torch does not compress members, so only a zip bomb nears this
_FLAT_PROGRAM = "serialized_exported_program.json"  # the layout up to torch 2.7


class Archive:
    def __init__(self, packed: zipfile.ZipFile, trust: bool) -> None:
        _check_size(packed)
        self._packed, self._trust = packed, trust
        names = packed.namelist()
        found = (re.fullmatch(r"((?:[^/]*/)?)models/([^/]+)\.json", name) for name in names)
        roots = {match[2]: match[1] for match in found if match}
        self._is_flat = _FLAT_PROGRAM in names
        if not roots and not self._is_flat:
            raise GraphminError(
                "it holds no exported program. Write one with torch.export.save; a package from "
                "AOTInductor holds compiled code and no graph."
            )
        self.models = sorted(roots, key=lambda name: name != "model") or ["model"]
        self._root = roots.get(self.models[0], "")
        self._names = {name.removeprefix(self._root) for name in names}

    def program(self) -> dict[str, Any]:
        return self._json(_FLAT_PROGRAM if self._is_flat else f"models/{self.models[0]}.json")

    def example_inputs(self) -> Any:
        model = self.models[0]
        name = "serialized_example_inputs.pt" if self._is_flat else f"data/sample_inputs/{model}.pt"
        return self._loaded(name) if name in self._names else None

    def state(self) -> dict[str, Any]:
        """Returns weights and constants on the CPU, except those saved without their contents."""
        state: dict[str, Any] = {}
        for kind, flat_name in (("weights", "state_dict"), ("constants", "constants")):
            stem = f"data/{kind}/{self.models[0]}"
            whole = f"serialized_{flat_name}.pt" if self._is_flat else f"{stem}.pt"
            if whole in self._names:
                state |= self._loaded(whole) or {}
            else:
                state |= self._payloads(f"data/{kind}/", self._json(f"{stem}_{kind}_config.json"))
        return state

    def _payloads(self, folder: str, listing: dict[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        storages: dict[str, torch.Tensor] = {}
        for key, entry in listing["config"].items():
            name = folder + entry["path_name"]
            if entry["path_name"].startswith(("custom_obj_", "opaque_obj_")):
                self._need_trust(f"the constant {key!r} is a pickled object")
                is_script = "custom_obj_" in name
                load = export_archive.unpickle_script_object if is_script else pickle.loads
                found[key] = load(self._bytes(name))
            elif entry["use_pickle"]:
                found[key] = self._loaded(name)
            elif self._info(name).file_size:
                meta = entry["tensor_meta"]
                spec, offset = spec_from(meta), meta["storage_offset"]["as_int"]
                if name not in storages:
                    content = bytearray(self._bytes(name))
                    storages[name] = torch.frombuffer(content, dtype=torch.uint8)
                flat = storages[name].view(spec.dtype)
                found[key] = flat.as_strided(spec.shape, spec.stride, offset)
        return found

    def _loaded(self, name: str) -> Any:
        """Loads a member that `torch.save` wrote."""
        if not (content := self._bytes(name)):
            return None
        if zipfile.is_zipfile(io.BytesIO(content)):
            _check_size(zipfile.ZipFile(io.BytesIO(content)))
        try:
            with warnings.catch_warnings(action="ignore"):
                return torch.load(io.BytesIO(content), "cpu", weights_only=True)
        except (pickle.UnpicklingError, RuntimeError) as error:
            needed = re.search(r"GLOBAL (\S+)", str(error))
            what = needed[1] if needed else "more than tensors"
            self._need_trust(f"{name} is a pickle that needs {what}")
        return torch.load(io.BytesIO(content), "cpu", weights_only=False)

    def _need_trust(self, reason: str) -> None:
        if not self._trust:
            raise GraphminError(
                f"{reason}, and unpickling can run any code. If you trust whoever made the file, "
                "open it with trust=True (--trust on the command line)."
            )

    def _json(self, name: str) -> Any:
        if self._info(name).file_size > LARGEST_JSON:
            limit = f"{LARGEST_JSON // 2**20} MiB"
            raise GraphminError(f"{name} is over the limit of {limit}. Export a part of the model.")
        text = self._bytes(name)
        allowed = _SPARE_ITEMS + _ITEMS_PER_NODE * text.count(b'"target"')
        if sum(map(text.count, (b",", b"[", b"{"))) > allowed:  # each would become an object
            raise GraphminError(
                f"{name} is over the limit of {allowed:,} items for a graph of its size. Load it "
                "with torch.export.load, and pass the program itself."
            )
        return json.loads(text)

    def _info(self, name: str) -> zipfile.ZipInfo:
        return self._packed.getinfo(self._root + name)

    def _bytes(self, name: str) -> bytes:
        info = self._info(name)
        with self._packed.open(info) as member:
            return member.read(info.file_size)  # unpacks no more than the size that was checked


def _check_size(packed: zipfile.ZipFile) -> None:
    unpacked = sum(info.file_size for info in packed.infolist())
    # The directory follows the members, so its offset bounds what they take in the file.
    allowed = min(LARGEST_UNPACKED, max(LARGEST_JSON, _MOST_INFLATION * packed.start_dir))
    if unpacked > allowed:
        raise GraphminError(
            f"it unpacks to {unpacked // 2**20} MiB, over the limit of {allowed // 2**20} MiB for "
            "a file of its size. Load it with torch.export.load, and pass the program itself."
        )
