"""Make rollq work anywhere: as a wheel, an archive, an installation or an image.

bin/rollq is a link into lib/rollq/, which holds the programs and every library but glibc, so an
installation never shadows a duckdb or a libcurl that the prefix already has. The wheel has such
a folder inside the Python package.
"""

import argparse
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

from auditwheel.wheel_abi import analyze_wheel_abi

ROOT = Path(__file__).resolve().parents[1]
TOOLCHAIN = (ROOT / ".pixi/envs/default").resolve()
DIST = ROOT / "dist"
BUILT = ROOT / "build/rollq"
COMPANIONS = ["valkey-server", "valkey-cli", "duckdb"]
SHARED = [
    "README.md",
    "CONTRIBUTING.md",
    "LICENSE",
    "configs",
    "deploy/chart",
    "deploy/classifier",
    "deploy/python",
    "docs",
]
COMPILED_IN = TOOLCHAIN / "include/toml++/toml.h"
# GCC's libraries and PCRE2 have their terms among their files, and not in their package's info/.
INSTALLED_LICENCE = re.compile(r"share/(licenses/.*|doc/[^/]*/LICEN[CS]E[^/]*)")
OWN_FOLDERS = ["lib/rollq", "share/rollq"]
IMAGE_PREFIX = "opt/rollq"
IMAGE_USER = 65532
PIP_WHEEL = [
    sys.executable,
    *"-m pip wheel --quiet --no-deps --no-index --no-build-isolation".split(),
]


def output_of(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def version() -> str:
    return output_of(BUILT, "--version").split()[1]


def libraries_of(*programs: Path) -> set[Path]:
    return {Path(path) for path in re.findall(r"(/.*) \(0x", output_of("ldd", *programs))}


def copy_to(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(source, target)


def relocate(source: Path, target: Path) -> None:
    copy_to(source, target)
    target.chmod(0o755)
    output_of(TOOLCHAIN / "bin" / f"{platform.machine()}-conda-linux-gnu-strip", target)
    output_of("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", target)
    # OpenSSL and others load settings and plug-ins from where they were installed. On another
    # machine anyone might own that path, so it becomes one of equal length that only root can make.
    old = bytes(TOOLCHAIN)
    new = f"/{IMAGE_PREFIX}".encode().ljust(len(old), b"/")
    target.write_bytes(target.read_bytes().replace(old, new))


def copy_licences(bundled: set[Path], folder: Path) -> None:
    names = {str(path.resolve().relative_to(TOOLCHAIN)) for path in bundled}
    lines = []
    for record in sorted(TOOLCHAIN.glob("conda-meta/*.json")):
        package = json.loads(record.read_text())
        if names.intersection(package["files"]):
            lines.append(f"{package['name']} {package['version']}: {package.get('license')}\n")
            texts = Path(package["extracted_package_dir"], "info/licenses")
            if texts.is_dir():
                shutil.copytree(texts, folder / package["name"])
            for text in filter(INSTALLED_LICENCE.fullmatch, package["files"]):
                copy_to(TOOLCHAIN / text, folder / package["name"] / Path(text).name)
    (folder / "README").write_text("Bundled from conda-forge:\n\n" + "".join(lines))


def bundle(rollq: Path, companions: list[str], folder: Path, licences: Path) -> None:
    programs = [TOOLCHAIN / "bin" / name for name in companions]
    libraries = [p for p in libraries_of(rollq, *programs) if p.resolve().is_relative_to(TOOLCHAIN)]
    for name, path in {path.name: path for path in [rollq, *programs, *libraries]}.items():
        relocate(path, folder / name)
    licences.mkdir(parents=True, exist_ok=True)
    copy_licences({*programs, *libraries, COMPILED_IN}, licences)


def stage_programs(prefix: Path) -> None:
    bundle(BUILT, COMPANIONS, prefix / "lib/rollq", prefix / "share/rollq/licences")
    (prefix / "bin").mkdir()
    (prefix / "bin/rollq").symlink_to("../lib/rollq/rollq")


def build_client_wheel(folder: Path) -> Path:
    """Builds from a copy, because setuptools leaves files beside the source."""
    with tempfile.TemporaryDirectory() as scratch:
        source = shutil.copytree(ROOT / "client", Path(scratch, "client"))
        output_of(*PIP_WHEEL, "--wheel-dir", folder, source)
    return next(folder.glob("*.whl"))


def stage(prefix: Path) -> Path:
    """Returns the client's wheel."""
    stage_programs(prefix)
    share = prefix / "share/rollq"
    for source in (ROOT / name for name in SHARED):
        target = share / source.relative_to(ROOT)
        if source.is_dir():
            shutil.copytree(source, target, ignore=shutil.ignore_patterns("__pycache__"))
        elif source.exists():
            copy_to(source, target)
    return build_client_wheel(share)


def manylinux_tag(wheel: Path, bundled: set[str]) -> str:
    """auditwheel's verdict on what the wheel needs from outside itself.

    Its command line also counts the symbol versions of a bundled libstdc++, and `repair` will not
    bundle one, so either would shut out every system older than the toolchain's compiler.
    """
    audit = analyze_wheel_abi(
        None, None, wheel, frozenset(), disable_isa_ext_check=False, allow_graft=False
    )
    outside = {name: used for name, used in audit.versioned_symbols.items() if name not in bundled}
    symbols = audit.policies.versioned_symbols_policy(outside)
    tag: str = min(symbols, audit.ref_policy, audit.blacklist_policy, audit.machine_policy).name
    if not tag.startswith("manylinux"):
        sys.exit(f"cannot package rollq: by auditwheel, it would run on this system only ({tag})")
    return tag


def make_wheel() -> None:
    """Adds Valkey and the libraries to what `pip install .` would build. pip brings duckdb."""
    toolchain = [os.environ["ROLLQ_PIXI"], "run", "--manifest-path", str(ROOT / "pixi.toml")]
    toolchain += ["--environment", "default"]
    wheel_tool = [sys.executable, "-m", "wheel"]
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        build_folder = f"--config-settings=build-dir={ROOT / 'build-wheel'}"
        output_of(*toolchain, *PIP_WHEEL, build_folder, "--wheel-dir", scratch, ROOT)
        (wheel,) = scratch.glob("*.whl")
        output_of(*wheel_tool, "unpack", "--dest", scratch, wheel)
        for cache in list(scratch.rglob("__pycache__")):
            shutil.rmtree(cache)
        (metadata,) = scratch.glob("*/*.dist-info")
        programs = metadata.parent / "rollq/programs"
        built = (programs / "rollq").rename(scratch / "rollq")
        bundle(built, ["valkey-server"], programs, metadata / "licenses")
        output_of(*wheel_tool, "pack", "--dest-dir", scratch, metadata.parent)
        # meson-python takes any native file for an extension module, tied to one Python.
        tags = ["--python-tag=py3", "--abi-tag=none"]
        tags += [f"--platform-tag={manylinux_tag(wheel, set(os.listdir(programs)))}"]
        tagged = output_of(*wheel_tool, "tags", *tags, wheel).strip()
        copy_to(scratch / tagged, DIST / tagged)
    print(DIST / tagged)


def without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def make_archive() -> None:
    name = f"rollq-{version()}-linux-{platform.machine()}"
    DIST.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        wheel = shutil.copy(stage(Path(scratch, name)), DIST)
        with tarfile.open(DIST / f"{name}.tar.gz", "w:gz", compresslevel=6) as archive:
            archive.add(Path(scratch, name), name, filter=without_owner)
    print(archive.name, wheel, sep="\n")


def install(prefix: Path) -> None:
    """Files are replaced, never overwritten, so a rollq that is running carries on."""
    prefix.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=prefix, prefix=".rollq-") as scratch:
        staged = Path(scratch, "new")
        wheel = stage(staged).relative_to(staged)
        for number, name in enumerate([*OWN_FOLDERS, "bin/rollq"]):
            target = prefix / name
            target.parent.mkdir(exist_ok=True)
            if os.path.lexists(target):
                shutil.move(target, Path(scratch, f"old-{number}"))
            shutil.move(staged / name, target)
    print(prefix / "bin/rollq", prefix / wheel, sep="\n")


def make_image_context(folder: Path) -> None:
    root = folder / "root"
    prefix = root / IMAGE_PREFIX
    stage_programs(prefix)
    build_client_wheel(prefix / "share/rollq")
    programs = [prefix / "lib/rollq" / name for name in ["rollq", *COMPANIONS]]
    glibc = {path for path in libraries_of(*programs) if not path.is_relative_to(root)}
    # Before 2.34, glibc resolves host names through libraries that it opens at run time.
    libc = next(path for path in glibc if path.name == "libc.so.6")
    glibc.update(libc.parent.glob("libnss_dns.so.2"), libc.parent.glob("libnss_files.so.2"))
    for path in glibc:
        copy_to(path, root / path.relative_to("/"))
    copy_to(TOOLCHAIN / "ssl/cacert.pem", root / "etc/ssl/certs/ca-certificates.crt")
    (root / "etc/nsswitch.conf").write_text("hosts: files dns\n")
    (root / "etc/passwd").write_text(f"rollq:x:{IMAGE_USER}:{IMAGE_USER}::/tmp:/nonexistent\n")
    (folder / "tmp").mkdir()
    shutil.copy(ROOT / "deploy/Containerfile", folder)


def main() -> None:
    parser = argparse.ArgumentParser(description="Make rollq work outside this checkout.")
    forms = parser.add_subparsers(dest="form", required=True)
    forms.add_parser("wheel")
    forms.add_parser("archive")
    forms.add_parser("install").add_argument("folder", type=Path)
    forms.add_parser("image").add_argument("folder", type=Path)
    args = parser.parse_args()
    os.umask(0o022)
    try:
        if args.form == "wheel":
            make_wheel()
        elif args.form == "archive":
            make_archive()
        elif args.form == "install":
            install(args.folder.expanduser().resolve())
        else:
            make_image_context(args.folder.resolve())
    except (OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"cannot package rollq: {error}")


if __name__ == "__main__":
    main()
