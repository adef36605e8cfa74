#!/usr/bin/env python3
"""Builds the functions and writes one zip for each, for Lambda's provided.al2023 runtime."""

import argparse
import hashlib
import io
import json
import struct
import subprocess
import sys
import tomllib
import zipfile
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
ARCHITECTURES = {62: "x86_64", 183: "arm64"}
ELF_64_LITTLE_ENDIAN = b"\x7fELF\x02\x01"
VERSION_NEEDS_SECTION = 0x6FFFFFFE
# The audit holds every type of source, so its limit is this many times the others'.
ALLOWANCES = {"tidemark-audit": 1.5}


class Unfit(Exception):
    """A binary that cannot be deployed."""


def manifest(folder: Path) -> dict[str, dict[str, object]]:
    return tomllib.loads((folder / "Cargo.toml").read_text(encoding="utf-8"))


def function_names() -> list[str]:
    """Every crate under functions/ that has a binary, except the command line."""
    names = (str(manifest(main.parent.parent)["package"]["name"]) for main in CHECKOUT.glob("functions/*/src/main.rs"))
    return sorted(name for name in names if name != "tidemark")


def workspace_version() -> str:
    package = manifest(CHECKOUT)["workspace"]["package"]
    assert isinstance(package, dict)
    return str(package["version"])


def build(names: list[str], target: str | None) -> dict[str, Path]:
    """Builds with the whole workspace's features, which are those that the tests and the benchmark run."""
    command = ["cargo", "build", "--release", "--locked", "--workspace", "--message-format=json-render-diagnostics"]
    command += [f"--bin={name}" for name in names] + ([f"--target={target}"] if target else [])
    output = subprocess.run(command, cwd=CHECKOUT, check=True, stdout=subprocess.PIPE, text=True).stdout
    built = (json.loads(line).get("executable") for line in output.splitlines())
    return {Path(path).name: Path(path) for path in built if path}


def architecture(binary: bytes) -> str:
    machine = int.from_bytes(binary[18:20], "little")
    if not binary.startswith(ELF_64_LITTLE_ENDIAN) or machine not in ARCHITECTURES:
        raise Unfit("it is not a Linux program for x86_64 or arm64; build on Linux, or pass --target")
    return ARCHITECTURES[machine]


def needed_versions(binary: bytes) -> Iterator[str]:
    """The symbol versions that the loader will ask for, such as GLIBC_2.34."""
    table, size, count = struct.unpack_from("<Q10xHH", binary, 0x28)
    sections = [struct.unpack_from("<4xI16xQ8xII", binary, table + index * size) for index in range(count)]
    for kind, library, strings, libraries in sections:
        for _ in range(libraries if kind == VERSION_NEEDS_SECTION else 0):
            versions, to_first, to_next_library = struct.unpack_from("<2xH4xII", binary, library)
            version = library + to_first
            for _ in range(versions):
                name, to_next = struct.unpack_from("<8xII", binary, version)
                start = sections[strings][1] + name
                yield binary[start : binary.index(0, start)].decode()
                version += to_next
            library += to_next_library


def glibc_version(text: str) -> tuple[int, ...]:
    return tuple(map(int, text.split(".")))


def check_glibc(binary: bytes, newest: tuple[int, ...]) -> None:
    for name in needed_versions(binary):
        # GLIBC_ABI_DT_RELR is the one that has no number.
        number = name.removeprefix("GLIBC_").replace("ABI_DT_RELR", "2.36")
        if name.startswith("GLIBC_") and (not number[0].isdigit() or glibc_version(number) > newest):
            raise Unfit(
                f"it needs {name}, and the runtime has glibc {'.'.join(map(str, newest))}; "
                "build on Debian 12 or Amazon Linux 2023"
            )


def zipped(binary: bytes) -> bytes:
    """Holds no time, owner or path of this machine, so the same binary gives the same zip."""
    entry = zipfile.ZipInfo("bootstrap", date_time=(1980, 1, 1, 0, 0, 0))
    entry.create_system = 3
    entry.external_attr = 0o100755 << 16
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        archive.writestr(entry, binary, zipfile.ZIP_DEFLATED)
    return content.getvalue()


def package(path: Path, max_megabytes: float, max_glibc: tuple[int, ...]) -> tuple[str, bytes]:
    """The binary's architecture, and its zip."""
    binary = path.read_bytes()
    built_for = architecture(binary)
    check_glibc(binary, max_glibc)
    content = zipped(binary)
    if len(content) >= max_megabytes * 1e6:
        raise Unfit(f"its zip is {len(content) / 1e6:.1f} MB, and the limit is {max_megabytes:g}; use a release build")
    return built_for, content


def arguments() -> argparse.Namespace:
    names = function_names()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("functions", nargs="*", metavar="FUNCTION", help=f"default: all of {', '.join(names)}")
    parser.add_argument("--out", type=Path, default=CHECKOUT / "dist", help="default: dist in the checkout")
    parser.add_argument(
        "--max-megabytes", type=float, default=10, help="a zip's limit, and 1.5 times it for the audit's; default: 10"
    )
    parser.add_argument("--max-glibc", type=glibc_version, default="2.34", help="the runtime's glibc; default: 2.34")
    origin = parser.add_mutually_exclusive_group()
    origin.add_argument("--target", help="a Rust target to build for; default: this machine's")
    origin.add_argument("--binaries", type=Path, metavar="FOLDER", help="zip the binaries there, and build nothing")
    options = parser.parse_args()
    if unknown := sorted(set(options.functions) - set(names)):
        parser.error(f"there is no function {unknown[0]}; there are: {', '.join(names)}")
    options.functions = options.functions or names
    return options


def main() -> None:
    options = arguments()
    try:
        if options.binaries:
            paths = {name: options.binaries / name for name in options.functions}
        else:
            paths = build(options.functions, options.target)
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot build the functions: {error}")

    # All are checked before any is written, so that a failure leaves no mix of versions.
    packages = {}
    for name in options.functions:
        try:
            packages[name] = package(paths[name], options.max_megabytes * ALLOWANCES.get(name, 1), options.max_glibc)
        except (OSError, struct.error, Unfit) as error:
            sys.exit(f"cannot package {paths[name]}: {error}")

    options.out.mkdir(parents=True, exist_ok=True)
    for name, (built_for, content) in packages.items():
        for earlier in options.out.glob(f"{name}-[0-9]*-{built_for}.zip"):
            earlier.unlink()
        path = options.out / f"{name}-{workspace_version()}-{built_for}.zip"
        path.write_bytes(content)
        print(f"{hashlib.sha256(content).hexdigest()}  {len(content) / 1e6:4.1f} MB  {path}")


if __name__ == "__main__":
    main()
