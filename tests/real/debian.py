"""Debian's packages, unpacked into `.cache`. Nothing is installed on the machine."""

from pathlib import Path

from tests.real.tools import cached, program, run

# Container images use this hook to empty the machine's own cache, which may be in use.
_NO_HOOKS = "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"


def debian_package(name: str) -> Path:
    """A folder with the files of this package alone."""
    return _unpacked(name, "download", name)


def debian_root(name: str, *packages: str) -> Path:
    """A folder with the files of these packages and of all that they need."""
    return _unpacked(name, "install", "--download-only", "--no-install-recommends", *packages)


def _unpacked(name: str, *fetch: str) -> Path:
    def install(folder: Path) -> None:
        archives = folder / "archives"
        for store in (archives, folder / "lists"):
            (store / "partial").mkdir(parents=True)
        (folder / "status").touch()
        (folder / "apt.conf").write_text(_NO_HOOKS)
        apt = [
            program("apt-get", "these tests run on Debian, https://www.debian.org"),
            "--yes",
            f"--config-file={folder / 'apt.conf'}",
            f"--option=Dir::State::Lists={folder / 'lists'}",
            f"--option=Dir::State::status={folder / 'status'}",
            f"--option=Dir::Cache={folder}",
        ]
        run(*apt, "update", "--error-on=any")
        run("env", f"--chdir={archives}", *apt, *fetch)
        for archive in archives.glob("*.deb"):
            run("dpkg-deb", "--extract", archive, folder / "root")

    return cached(f"debian-{name}", fetch, install) / "root"
