"""Installs vLLM for a CPU with AVX2 into this Python, in about five minutes, unless it is there,
and beside it what the training example needs.

vLLM publishes no such build, and its recipe for one clones Triton and oneDNN. So this installs the
Python of the GPU wheel, and compiles the kernels that vLLM uses on CPUs that lack those two."""

import os
import re
import subprocess
import sys
import sysconfig
import tarfile
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

VERSION = "0.35.0"
TRAINING = {"trl": "==1.21.0", "peft": "", "matplotlib": "", "redis": "", "msgpack": ""}
PREFIX = Path(sys.prefix)
PACKAGE = Path(sysconfig.get_path("purelib"), "vllm")
LIBRARY = PACKAGE / "_C_AVX2.abi3.so"

KERNELS = """activation block_table cpu_attn cpu_fused_moe cpu_isa dynamic_4bit_int_moe_cpu
fp8_quant input_batch layernorm mamba_cpu mla_decode pos_encoding sampling_kernels sgl-kernels/fla
spec_decode_utils torch_bindings utils"""
MACROS = ["VLLM_CPU_EXTENSION", "VLLM_STANDALONE_CPU_MRV2", "TORCH_EXTENSION_NAME=_C"]
HEADERS = ["..", sysconfig.get_path("include"), PREFIX / "include"]
HEADERS.append(PREFIX / "include/torch/csrc/api/include")
COMPILER = ["g++", "-std=gnu++20", "-O2", "-w", "-fPIC", "-fopenmp", "-mavx2", "-mf16c"]
COMPILER += [*(f"-D{macro}" for macro in MACROS), *(f"-I{folder}" for folder in HEADERS)]


def run(*command: object, cwd: Path | None = None) -> None:
    subprocess.run(list(map(str, command)), cwd=cwd, check=True, stdout=sys.stderr)


def pip(*arguments: object) -> None:
    run(sys.executable, "-m", "pip", "install", "--quiet", "--root-user-action=ignore", *arguments)


def edit(path: Path, pattern: str, replacement: str) -> None:
    text, count = re.subn(pattern, replacement, path.read_text(), flags=re.MULTILINE)
    if not count:
        sys.exit(f"{path} has no `{pattern}`, so it is not of vLLM {VERSION}")
    path.write_text(text)


def fetch_source(folder: Path) -> Path:
    """pip would run the archive's build to learn its version."""
    pip("unearth")
    run(sys.executable, "-m", "unearth", f"vllm=={VERSION}", "--no-binary", "--download", folder)
    (archive,) = folder.glob("*.tar.gz")
    with tarfile.open(archive) as source:
        source.extractall(folder, filter="data")
    return folder / f"vllm-{VERSION}"


def install_python(source: Path) -> None:
    pip("--requirement", source / "requirements/common.txt", "numba")
    pip("--force-reinstall", "--no-deps", f"vllm=={VERSION}")
    platform = PACKAGE / "platforms/cpu.py"
    edit(platform, r"== CpuArchEnum\.X86 and not HAS_TRITON:", "is None:")
    edit(platform, r"return not HAS_TRITON and .*X86$", "return not HAS_TRITON")
    edit(platform, r"torch\.cpu\._is_avx512_supported\(\):", "False:")


def compile_kernels(folder: Path) -> None:
    # Without oneDNN's operators, PyTorch multiplies the matrices.
    edit(
        folder / "torch_bindings.cpp",
        r"(?<=^#if defined\(__AVX512F__\) \|\|) defined\(__AVX2__\) \|\|",
        "",
    )
    run(sys.executable, "generate_cpu_attn_dispatch.py", cwd=folder)
    (folder / "common.h").write_text("#include <torch/all.h>\n")
    run(*COMPILER, "-x", "c++-header", "common.h", cwd=folder)

    def compile_one(name: str) -> None:
        run(*COMPILER, "-include", "common.h", "-c", f"{name}.cpp", cwd=folder)

    with ThreadPoolExecutor(min(os.cpu_count() or 1, 8)) as pool:
        list(pool.map(compile_one, KERNELS.split()))
    libraries = [f"-l{name}" for name in ("torch", "torch_cpu", "c10", "numa")]
    paths = [f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib"]
    run("g++", "-shared", "-fopenmp", *folder.glob("*.o"), *paths, *libraries, "-o", LIBRARY)


if not LIBRARY.exists():
    print(f"Building vLLM {VERSION} for this CPU, in about five minutes.", file=sys.stderr)
    with tempfile.TemporaryDirectory() as scratch:
        unpacked = fetch_source(Path(scratch))
        install_python(unpacked)
        compile_kernels(unpacked / "csrc/cpu")
if not all(map(find_spec, TRAINING)):
    pip(*(name + version for name, version in TRAINING.items()))
