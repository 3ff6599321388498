"""Debian's packages, unpacked into `.cache`. Nothing is installed on the machine."""

from pathlib import Path

from tests.real.tools import cached, program, run


def debian_root(name: str, *packages: str) -> Path:
    """A folder with the files of these packages (names or apt patterns) and of what they need."""

    def install(folder: Path) -> None:
        for needed in ("lists/partial", "archives/partial"):
            (folder / needed).mkdir(parents=True)
        (folder / "status").touch()
        apt = [
            program("apt-get", "these tests run on Debian, https://www.debian.org"),
            f"--option=Dir::State::Lists={folder / 'lists'}",
            f"--option=Dir::State::status={folder / 'status'}",
            f"--option=Dir::Cache={folder}",
        ]
        run(*apt, "update", "--error-on=any")
        run(*apt, "install", "--yes", "--download-only", "--no-install-recommends", *packages)
        for archive in (folder / "archives").glob("*.deb"):
            run("dpkg-deb", "--extract", archive, folder / "root")

    return cached(f"debian-{name}", packages, install) / "root"
