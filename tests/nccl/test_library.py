"""libcollforge-nccl.so seen from outside: its names, its ABI, and the ways to switch it on."""

import ctypes
import os
import re
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2]
BUILD = Path(os.environ["CF_TEST_BUILD"])
LIBRARY = BUILD / "lib/libcollforge-nccl.so"
INCLUDE = Path(os.environ["CF_TEST_CUDA_INCLUDE"])
# CF_TEST_NCCL_INCLUDE names the folder of another release's nccl.h.
NCCL_INCLUDE = Path(os.environ.get("CF_TEST_NCCL_INCLUDE", INCLUDE))
ABI = (SOURCE / "adapters/nccl/abi.h").read_text()
INVALID_USAGE = 5

LISTED = Path(__file__).with_name("functions.txt").read_text().split("\n", 1)[1].split()
FUNCTIONS = {name.rstrip("*") for name in LISTED} | {f"p{n[:-1]}" for n in LISTED if n[-1] == "*"}

needs_header = pytest.mark.skipif(
    not (NCCL_INCLUDE / "nccl.h").exists(), reason="the toolkit has no nccl.h"
)


def run(*command, text=None, **variables):
    env = {**os.environ, **{name: str(value) for name, value in variables.items()}}
    result = subprocess.run(
        command, input=text, env=env, capture_output=True, text=True, timeout=100, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def compile_c(text, output, *flags):
    folders = [f"-I{SOURCE}", "-isystem", NCCL_INCLUDE, "-isystem", INCLUDE]
    run("cc", "-Werror", *folders, "-o", output, "-x", "c", "-", "-x", "none", *flags, text=text)
    return output


def exports(library):
    lines = run("nm", "-D", "--defined-only", library).splitlines()
    return {name: kind for _, kind, name in map(str.split, lines)}


def supported():
    text = run("cc", "-E", "-P", f"-I{SOURCE}", SOURCE / "adapters/nccl/api.h")
    return set(re.findall(r"\b(p?nccl\w+)\(", text))


def test_it_exports_each_function_of_nccl_and_nothing_else():
    found = exports(LIBRARY)
    assert set(found) == FUNCTIONS
    assert {found[name[1:]] for name in FUNCTIONS if name[0] == "p"} == {"W"}


def test_the_list_covers_the_toolkits_nccl():
    libraries = list(NCCL_INCLUDE.parent.glob("lib*/libnccl.so.2"))
    if not libraries:
        pytest.skip("the toolkit has no libnccl.so.2")
    names = {name for name, kind in exports(libraries[0]).items() if kind in "TW"}
    assert "pncclAllReduce" in names
    assert {name for name in names if re.match("p?nccl", name)} <= FUNCTIONS


def test_it_links_only_the_runtime_and_the_c_library():
    needed = re.findall(r"NEEDED.*\[(.*)\]", run("readelf", "-d", LIBRARY))
    others = [name for name in needed if not re.match(r"lib(c|dl|pthread)\.so|ld-linux", name)]
    assert others == ["libcollforge.so.1"]


@needs_header
def test_each_function_has_the_type_that_nccl_h_gives_it(tmp_path):
    header = (NCCL_INCLUDE / "nccl.h").read_text()
    # Our declarations follow NCCL's, with its types, so the compiler finds any that differ.
    text = "#include <nccl.h>\n#define CF_NCCL_ABI_H\ntypedef int ncclCommProperties_t;\n"
    if "ncclCollConfig_t" not in header:
        text += "typedef int ncclCollConfig_t;\n"
    text += '#include "adapters/nccl/api.h"\n'
    compile_c(text, tmp_path / "both.o", "-c")
    assert set(re.findall(r"\b(p?nccl\w+)\(.*[;,]$", header, re.MULTILINE)) <= FUNCTIONS


@needs_header
def test_values_and_layouts_are_those_of_nccl_h(tmp_path):
    header = (NCCL_INCLUDE / "nccl.h").read_text()
    facts = re.findall(r"^(?:    (?=nccl)|#define (?=NCCL))(\w+)", ABI, re.MULTILINE)
    facts = [name for name in facts if name != "NCCL_API_MAGIC"]
    types = "Result", "DataType", "RedOp", "ScalarResidence"
    facts += [f"sizeof(nccl{name}_t)" for name in types]
    facts += ["sizeof(ncclUniqueId)", "_Alignof(ncclUniqueId)", "MAGIC"]
    facts += [f"offsetof(ncclConfig_t, {field})" for field in ("size", "magic", "blocking")]
    if "launchCompletionEvent" in header:
        facts += ["offsetof(ncclCollConfig_t, launchCompletionEvent)"]
    assert {"ncclInProgress", "ncclFloat8e5m2", "NCCL_SPLIT_NOCOLOR"} <= set(facts)

    def evaluate(name, magic):
        text = f'#include <stddef.h>\n#include <stdio.h>\n#include "{name}"\n'
        text += f"#define MAGIC {magic}\nint main(void) {{"
        text += "".join(f'printf("{fact} %lld\\n", (long long)({fact}));' for fact in facts) + "}"
        return run(compile_c(text, tmp_path / "facts")).splitlines()

    ours = evaluate("adapters/nccl/abi.h", "NCCL_API_MAGIC")
    assert ours == evaluate("nccl.h", "(ncclConfig_t)NCCL_CONFIG_INITIALIZER.magic")


def test_what_is_not_supported_says_so_and_is_documented():
    library = ctypes.CDLL(str(LIBRARY))
    library.ncclGetLastError.restype = library.ncclGetErrorString.restype = ctypes.c_char_p
    manual = re.findall(r"`(nccl[\w*]+)`", (SOURCE / "docs/nccl.md").read_text())
    no_result = "Team|CalcSlots|DumpAll|RegistryInstance|EnvPluginGet|IsCacheDisabled"
    rest = sorted(name for name in FUNCTIONS - supported() if "ResetDebugInit" not in name)
    assert "pncclDevCommCreate" in rest
    for name in rest:
        result = library[name](None)
        plain = name.removeprefix("p")
        assert f"{plain} is not supported" in library.ncclGetLastError(None).decode()
        assert result == INVALID_USAGE or re.search(no_result, name), name
        assert any(re.fullmatch(known.replace("*", ".*"), plain) for known in manual), name
    assert b"not supported" in library.ncclGetErrorString(INVALID_USAGE)
    assert len({library.ncclGetErrorString(code) for code in range(-1, 99)}) == 9


PROGRAM = r"""
#include <dlfcn.h>
#include <stdio.h>
#include "adapters/nccl/api.h"

int main(void)
{
    ncclResult_t (*by_name)(int *) = dlsym(dlopen("libnccl.so.2", RTLD_NOW), "ncclGetVersion");
    int versions[2] = {0};
    ncclComm_t comm;
    float *data;

    ncclGetVersion(&versions[0]);
    if (by_name)
        by_name(&versions[1]);
    printf("%d %d", versions[0], versions[1]);
    if (versions[0] == 1)
        return 0;
    if (ncclCommInitAll(&comm, 1, NULL) || ncclMemAlloc((void **)&data, 8))
        return 1;
    data[0] = 7;
    if (ncclAllReduce(data, data + 1, 1, ncclFloat32, ncclSum, comm, NULL) || ncclCommDestroy(comm))
        return 1;
    printf(" %g", data[1]);
}
"""

# As NCCL 2.30.3 does, it calls one of its own exports while it is loaded.
OTHER_NCCL = r"""
static int registry;
void *ncclParamRegistryInstance(void) { return &registry; }
__attribute__((constructor)) static void start(void) { *(int *)ncclParamRegistryInstance() = 1; }
int ncclGetVersion(int *version) { *version = registry; return 0; }
int ncclCommInitAll(void) { return 3; }
int ncclMemAlloc(void) { return 3; }
int ncclAllReduce(void) { return 3; }
int ncclCommDestroy(void) { return 3; }
"""
STAND_IN = {
    "COLLFORGE_LIBCUDA": BUILD / "tests/nccl/libcf_fake_streams.so",
    "COLLFORGE_PEER_ACCESS": "off",
}


def test_a_program_that_was_linked_with_nccl(tmp_path):
    other = tmp_path / "libnccl.so.2"
    compile_c(OTHER_NCCL, other, "-shared", "-fPIC", "-Wl,-soname,libnccl.so.2")
    program = compile_c(PROGRAM, tmp_path / "program", other, "-ldl")
    assert run(program, LD_LIBRARY_PATH=tmp_path) == "1 1"
    assert run(program, LD_LIBRARY_PATH=tmp_path, LD_PRELOAD=LIBRARY, **STAND_IN) == "22809 1 7"

    other.unlink()
    other.symlink_to(LIBRARY)
    assert run(program, LD_LIBRARY_PATH=tmp_path, LD_PRELOAD=LIBRARY, **STAND_IN) == "22809 22809 7"


def test_a_program_that_was_linked_with_the_adapter(tmp_path):
    text = PROGRAM.replace('dlopen("libnccl.so.2", RTLD_NOW)', "dlopen(NULL, RTLD_NOW)")
    flags = [f"-L{LIBRARY.parent}", "-lcollforge-nccl", "-ldl", f"-Wl,-rpath,{LIBRARY.parent}"]
    program = compile_c(text, tmp_path / "program", *flags)
    log = run("sh", "-c", '"$0" 2>&1', program, COLLFORGE_LOG="info", **STAND_IN)
    assert log.endswith(
        "collforge-nccl: rank 0 of 1: took 1 calls, shared 0 windows\n22809 22809 7"
    )
