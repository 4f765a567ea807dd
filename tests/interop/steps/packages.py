"""The files that scripts/package builds, installed and used as a user would, away from the checkout."""

import functools
import os
import shutil
import subprocess
import tarfile
from pathlib import Path

import kit
from kit import Scene, Word

NOBODY = 65534
# Runs a command as nobody. The tools are mounted in the working folder, since nobody may not be able to reach them.
AS_NOBODY = f"""
set -e
mount --rbind "$1" tools
shift
exec setpriv --reuid={NOBODY} --regid={NOBODY} --clear-groups "$@"
"""


@functools.cache
def packages() -> list[Path]:
    env = os.environ | {"CARGO_TARGET_DIR": str(kit.CACHE / "package-target")}
    printed = subprocess.check_output([kit.ROOT / "scripts" / "package"], env=env, text=True)
    return [Path(line) for line in printed.splitlines()]


def package(scene: Scene, suffix: str) -> Path:
    [path] = [path for path in packages() if path.name.endswith(suffix)]
    return Path(shutil.copy(path, scene.dir))


def as_user(scene: Scene, tools: Path) -> list[Word]:
    """The words that run a command as a user who is not root, with the prefix `tools` first on the PATH."""
    if os.geteuid() != 0:
        scene.add_to_path(tools / "bin")
        return []
    (scene.dir / "tools").mkdir()
    os.chown(scene.dir, NOBODY, NOBODY)
    scene.env["PATH"] = f"{scene.dir}/tools/bin:/usr/bin:/bin"
    return ["unshare", "--mount", "sh", "-c", AS_NOBODY, "sh", tools]


def check_main_job(scene: Scene, *cordis: Word) -> None:
    server = shutil.copy(kit.fixture(), scene.dir)
    scene.run(*cordis, "add", "demo", "--", server)
    assert scene.run(*cordis, "call", "mcp__demo__add", "a=2", "b=3").strip() == '{"sum":5.0}'


def python_tools() -> Path:
    return kit.conda("python=3.11", "pip", "uv").parent


def step_pip(scene: Scene) -> None:
    wheel, user = package(scene, ".whl"), as_user(scene, python_tools())
    scene.run(*user, "python", "-m", "pip", "install", "--no-index", "--user", wheel)
    check_main_job(scene, *user, scene.dir / ".local/bin/cordis-mcp")


def step_uv(scene: Scene) -> None:
    wheel, user = package(scene, ".whl"), as_user(scene, python_tools())
    scene.run(*user, "uv", "tool", "install", "--offline", wheel)
    check_main_job(scene, *user, scene.dir / ".local/bin/cordis-mcp")


def step_npm(scene: Scene) -> None:
    tarball, user = package(scene, ".tgz"), as_user(scene, kit.node().parent)
    scene.run(*user, "npm", "install", "--global", "--offline", "--prefix", scene.dir / ".local", tarball)
    check_main_job(scene, *user, scene.dir / ".local/bin/cordis-mcp")


def step_archive_with_the_glibc_of_rhel_8(scene: Scene) -> None:
    with tarfile.open(package(scene, ".tar.gz")) as archive:
        archive.extractall(scene.dir / "unpacked", filter="data")
    [cordis] = scene.dir.glob("unpacked/*/cordis-mcp")
    [loader] = kit.conda("sysroot_linux-64=2.28").parent.glob("*/sysroot/lib64/ld-2.28.so")
    check_main_job(scene, loader, "--library-path", loader.parent, cordis)
