"""Device code from real toolkits, and archives of it, made once for each run."""

import io
import struct
import tarfile
import zipfile

from harness import KERNEL, NO_HEADERS, run, toolkit, write

MAIN = "int main() { k<<<1, 1>>>(nullptr); }\n"


def gencode(targets):
    """The nvcc flags for "sm_80 compute_90"."""
    return [f"-gencode=arch=compute_{name.split('_')[1]},code={name}" for name in targets.split()]


class Samples:
    def __init__(self, folder):
        self.folder = folder
        self.made = {}

    def nvcc(self, suffix, targets, *flags, cuda="13.0", source=KERNEL):
        """Compiles one kernel, whose name is its own so that samples can be linked together."""
        key = (suffix, targets, flags, cuda, source)
        if key not in self.made:
            name = f"k{len(self.made)}"
            path = self.folder / f"{name}{suffix}"
            text = write(self.folder / f"{name}.cu", f"#define k {name}\n#define VALUE 1\n{source}")
            bare = [NO_HEADERS] if source == KERNEL and suffix in (".cubin", ".fatbin") else []
            run(toolkit(cuda), *gencode(targets), *bare, *flags, text, "-o", path)
            self.made[key] = path
        return self.made[key]

    def fatbin(self, targets, *flags, **options):
        return self.nvcc(".fatbin", targets, "-fatbin", *flags, **options)

    def packed(self, targets, *flags, **options):
        return self.fatbin(targets, "-Xfatbin=-compress-all", *flags, **options)

    def cubin(self, target, **options):
        return self.nvcc(".cubin", target, "-cubin", **options)

    def object(self, targets, *flags, **options):
        return self.nvcc(".o", targets, "-c", "-Xcompiler=-fPIC", *flags, **options)

    def large(self, mebibytes, mode):
        """A fatbin whose cubin for sm_80 is padded to that size."""
        cubin, path = self.folder / "large.cubin", self.folder / f"large{mebibytes}{mode}.fatbin"
        cubin.write_bytes(self.cubin("sm_80").read_bytes().ljust(mebibytes << 20, b"\0"))
        flags = [
            "--compress-all",
            f"--compress-mode={mode}",
            f"--image3=kind=elf,sm=80,file={cubin}",
        ]
        run(toolkit("13.0").with_name("fatbinary"), f"--create={path}", *flags)
        cubin.unlink()
        assert struct.unpack_from("<Q", path.read_bytes(), 16 + 56) == (mebibytes << 20,)
        return path

    def program(self, targets):
        libraries = toolkit("13.0").parents[1] / "lib"
        return self.nvcc("", targets, f"-L{libraries}", source=KERNEL + MAIN)


def library(path, *fatbins, section=".nv_fatbin", flags=()):
    """A shared library that holds those fatbins."""
    lines = [f'.section {section}, "a"', *(f'.balign 8\n.incbin "{each}"' for each in fatbins)]
    source = write(path.with_suffix(".s"), "\n".join(lines) + "\n")
    run("cc", "-shared", "-Wa,--noexecstack", source, *flags, "-o", path)
    source.unlink()
    return path


def entries(data):
    """The offsets of the header and of the payload of each entry in one fatbin."""
    at, found = 16, []
    while at < len(data):
        header, payload = struct.unpack_from("<IQ", data, at + 4)
        found.append((at, at + header))
        at += header + payload
    return found


def patched(data, at, replacement):
    return data[:at] + replacement + data[at + len(replacement) :]


def member(name, data=b"", **attributes):
    info = tarfile.TarInfo(name)
    info.size = len(data)
    for key, value in attributes.items():
        setattr(info, key, value)
    return info, data


def tar(path, *members, compression=""):
    with tarfile.open(path, f"w:{compression}") as archive:
        for info, data in members:
            archive.addfile(info, io.BytesIO(data))
    return path


def wheel(path, files, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in files.items():
            archive.writestr(name, data)
    return path
