"""Living in someone's process: its control groups, its threads' settings, and its exit."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from processes import run_python

import gpukern

# /proc/self/cgroup, the mounts as (root, folder, type, options), and the groups' files.
MACHINES = {
    "slurm": (
        "0::/slurm/job_7/step_0\n",
        [("/", "unified", "cgroup2", "rw")],
        {
            "unified/slurm/job_7/step_0/cpu.max": "max 100000",
            "unified/slurm/job_7/step_0/memory.max": "max",
            "unified/slurm/job_7/cpu.max": "250000 100000",
            "unified/slurm/job_7/memory.max": 2**29,
            "unified/slurm/cpu.max": "900000 100000",
            "unified/slurm/job_8/cpu.max": "100000 100000",
        },
    ),
    "container": (
        "0::/\n",
        [("/", "unified", "cgroup2", "rw")],
        {"unified/cpu.max": "150000 50000", "unified/memory.max": 2**29},
    ),
    "version-1": (
        "3:cpuset:/other\n2:cpu,cpuacct:/docker/a:b/job\n1:memory:/job\n0::/\n",
        [
            ("/docker/a:b", "cpu", "cgroup", "rw,cpu,cpuacct"),
            ("/", "memory", "cgroup", "rw,memory"),
        ],
        {
            "cpu/job/cpu.cfs_quota_us": 300000,
            "cpu/job/cpu.cfs_period_us": 100000,
            "cpu/cpu.cfs_quota_us": -1,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/job/memory.limit_in_bytes": 2**29,
            "memory/memory.limit_in_bytes": 2**63 - 4096,
        },
    ),
}


@pytest.fixture
def proc(tmp_path, monkeypatch):
    """An empty stand-in for /proc/self, on a machine of 64 cores."""
    monkeypatch.setattr("gpukern._cgroups._PROCESS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    for name in ("GPUKERN_THREADS", "OMP_NUM_THREADS"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path


def default_threads():
    with gpukern.config(threads=None) as settings:
        return settings.threads


@pytest.mark.parametrize(("groups", "mounts", "files"), MACHINES.values(), ids=MACHINES)
def test_a_job_of_three_cores_and_half_a_gigabyte(proc, groups, mounts, files):
    (proc / "cgroup").write_text(groups)
    lines = [
        f"9 1 0:9 {r} {proc / at} rw shared:4 - {kind} none {o}\n" for r, at, kind, o in mounts
    ]
    (proc / "mountinfo").write_text("".join(["1 0 8:1 / / rw - ext4 /dev/sda1 rw\n", *lines]))
    for name, content in files.items():
        (proc / name).parent.mkdir(parents=True, exist_ok=True)
        (proc / name).write_text(f"{content}\n")
    assert default_threads() == 3
    X = np.zeros((20_000, 1))
    with pytest.raises(MemoryError, match=r"1,599,920,000 bytes.*columns=True.*memory map"):
        gpukern.pdist(X)
    with pytest.raises(MemoryError, match="fewer neighbours"):
        gpukern.kneighbors(X, 10_000)


def test_no_control_groups(proc):
    assert default_threads() == 64


@pytest.mark.parametrize("leaving", list(itertools.permutations(range(3))))
def test_config_blocks_of_several_threads_end_in_any_order(leaving):
    changes = [{"threads": 5, "device": "cpu"}, {"threads": 6}, {"memory_limit": 1000}]
    before = {
        name: getattr(gpukern.config(), name) for name in ("device", "threads", "memory_limit")
    }
    with gpukern.config(), ThreadPoolExecutor(3) as pool:
        blocks = {
            i: pool.submit(lambda change: gpukern.config(**change).__enter__(), change).result()
            for i, change in enumerate(changes)
        }
        for i in leaving:
            pool.submit(blocks.pop(i).__exit__).result()
            expected = before | {name: value for j in blocks for name, value in changes[j].items()}
            assert {name: getattr(gpukern.config(), name) for name in before} == expected


def test_a_config_block_that_begins_as_another_ends():
    before = repr(gpukern.config())
    with gpukern.config(threads=5):
        late = gpukern.config(memory_limit=1000)
    with late:
        assert gpukern.config().memory_limit == 1000
    assert repr(gpukern.config()) == before


BUSY = """
import os, signal, threading, time
from multiprocessing.pool import ThreadPool
import numpy as np, gpukern
from gpukern import kneighbors, radius_neighbors

class Stored:
    shape, dtype = (3000, 10_000), np.dtype(float)
    def __getitem__(self, index):
        return X[index]

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.3)

X, slow_exit = np.broadcast_to(np.linspace(0, 1, 10_000), Stored.shape), SlowExit()
started = threading.Event()
gpukern.config(threads=4)

def work(X, function=gpukern.pdist, *args):
    while True:
        function(X, *args, "canberra", device={device!r}, progress=lambda *_: started.set())

def as_daemon(*args):
    threading.Thread(target=work, args=args, daemon=True).start()
    started.wait()
"""
LEAVING = {
    "daemon": "as_daemon(X)",
    "store": "as_daemon(Stored())",
    "neighbours": "as_daemon(X, kneighbors, 3)",
    "radius": "gpukern.config(memory_limit=2**20); as_daemon(X[:, :9], radius_neighbors, 1)",
    "calls": "as_daemon(gpukern.genotypes(np.broadcast_to(np.int8(1), (10**6, 500, 2))))",
    "interrupt": """
threading.Thread(target=lambda: started.wait() and os.kill(os.getpid(), signal.SIGINT)).start()
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    ThreadPool(2).map(work, [X, X])
except KeyboardInterrupt:
    pass
""",
}


@pytest.mark.parametrize("leave", LEAVING.values(), ids=LEAVING)
def test_exit_during_a_call(device, leave):
    assert run_python(f"{BUSY.format(device=device)}\n{leave}\nprint('done')") == "done"


HOLDING = """
import os, types, numpy as np, gpukern
array = gpukern.to_device(np.random.default_rng(0).random((6000, 4000), np.float32))
lent = types.SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
gpukern.pdist(lent, "canberra")
if os.fork() == 0:
    os._exit(int(gpukern.sum([1, 2], device="cpu") != 3))
gpukern.pdist(lent, "canberra")
print(os.wait()[1])
"""


@pytest.mark.gpu
def test_fork_and_exit_while_an_input_is_held():
    assert run_python(f"import warnings; warnings.simplefilter('ignore'){HOLDING}") == "0"


RELEASING = """
import threading, time, numpy as np, gpukern
array = gpukern.to_device(np.random.default_rng(0).random((6000, 4000), np.float32))
releasing = threading.Event()

class Lent:
    __cuda_array_interface__ = array.__cuda_array_interface__

    def __del__(self):
        releasing.set()
        time.sleep(0.2)  # Without the GIL, as PyTorch frees a tensor.
        print(threading.get_ident() != threading.main_thread().ident)

gpukern.pdist(Lent(), "cityblock")
releasing.wait()
"""


@pytest.mark.gpu
def test_exit_waits_for_an_input_that_is_being_released_in_the_background():
    assert run_python(RELEASING) == "True"
