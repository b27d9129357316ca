"""Outside the checkout, each way of installing gives a binary that does the main job."""

import os
import shutil
import subprocess
import tarfile

import tomllib

import harness
from harness import BINARY, REPOSITORY, Cluster, run


def does_the_main_job(binary, directory, monkeypatch):
    monkeypatch.setattr(harness, "BINARY", binary)
    monkeypatch.chdir(directory)
    queueset = shutil.copy(REPOSITORY / "examples/ordered/queueset.yaml", directory)
    with Cluster(directory, queueset) as cluster:
        address = cluster.three_replicas_and_a_proxy().address
        numbers = "".join(f"{number}\n" for number in range(1000))
        run(binary, "publish", "-p", "RunWorkflow=Ordered", "--addr", address, input=numbers)
        take = [binary, "receive", "ordered", "-n", "500", "--wait", "30s", "--addr", address]
        first_half = run(*take)
        cluster.leader().kill()
        assert first_half + run(*take) == numbers


def test_the_archive_needs_nothing_from_the_machine_that_built_it(tmp_path, monkeypatch):
    run(REPOSITORY / "tools/dist", env={**os.environ, "INORDER_BIN": str(BINARY)})
    (archive,) = (REPOSITORY / "target/dist").glob("*.tar.gz")
    with tarfile.open(archive) as packed:
        packed.extractall(tmp_path, filter="data")
    (binary,) = tmp_path.glob("inorder-*/bin/inorder")
    libraries = [line.split()[2] for line in run("ldd", binary).splitlines() if "=>" in line]
    assert all(path.startswith((str(tmp_path), "/lib", "/usr/lib")) for path in libraries), (
        libraries
    )
    does_the_main_job(binary, tmp_path, monkeypatch)


def test_cargo_install_from_git(tmp_path, monkeypatch):
    # Reusing this checkout's RocksDB and built dependencies saves half an hour.
    config = REPOSITORY / ".cargo/config.toml"
    assert "ROCKSDB_LIB_DIR" in tomllib.loads(config.read_text())["env"]
    target = tmp_path / "target"
    ignored = shutil.ignore_patterns("incremental", "examples")
    shutil.copytree(REPOSITORY / "target/debug", target / "debug", ignore=ignored)
    source = ["--git", REPOSITORY.as_uri(), "--locked", "inorder"]
    places = ["--config", config, "--root", tmp_path, "--target-dir", target]
    # Our crates are compiled afresh, which is quickest with no optimisation.
    ours = ["inorder", "inorder-client", "inorder-engine", "inorder-proto", "inorder-sidecar"]
    quick = ["--debug", *(f"--config=profile.dev.package.{name}.opt-level=0" for name in ours)]
    subprocess.run(["cargo", "install", *quick, *source, *places], cwd=tmp_path, check=True)
    shutil.rmtree(target)
    does_the_main_job(tmp_path / "bin/inorder", tmp_path, monkeypatch)


def test_the_exercise_of_a_published_build_runs_to_its_end():
    exercise = ["cargo", "build", "--locked", "--workspace", "--example", "exercise"]
    subprocess.run(exercise, cwd=REPOSITORY, check=True)
    subprocess.run([REPOSITORY / "target/debug/examples/exercise", BINARY, "work"], check=True)
