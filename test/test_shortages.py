"""A host that lacks something: a driver, a worker slot or memory."""

import os
from unittest import mock

from test.harness.answers import gpuagg_nodes, query_in_mode
from test.harness.case import ClusterTest
from test.harness.cluster import running_cluster
from test.harness.install import check, run
from test.harness.process import kill, memory_bytes, set_limit

TABLE = "CREATE TABLE t AS SELECT i % 10 k, i v FROM generate_series(1, 5000) i"
QUERY = "SELECT k, count(*), sum(v) FROM t GROUP BY k"

OLD_DRIVER = """
    int cuInit(unsigned flags) { return 0; }
    int cuDriverGetVersion(int *version) { *version = 11040; return 0; }
"""


class ShortageTest(ClusterTest):
    def assert_falls_back(self, session, reason):
        self.assert_same_answer(QUERY, session, mode="force")
        self.assertRegex(gpuagg_nodes(session.explain(QUERY))[0]["Fallback"], reason)
        with self.assert_sqlstate("0A000"):
            query_in_mode(session, "require", QUERY)


class NoGpu(ShortageTest):
    def assert_uses_the_cpu(self, reason, settings=None):
        """In a new cluster, whose server inherits this process's environment."""
        cluster = self.enterContext(running_cluster(self.cluster.installation, settings or {}))
        session = self.connect(cluster)
        session.run(TABLE)
        status = session.record("SELECT * FROM gpuagg_status()")
        reason = reason if status["cuda_version"] else "without CUDA"
        self.assertRegex(status["no_gpu_reason"], reason)
        self.assert_same_answer(QUERY, session)
        self.assertEqual(gpuagg_nodes(session.explain(QUERY))[0]["Device"], "cpu")
        session.set({"gpuagg.device": "gpu"})
        self.assert_falls_back(session, f"there is no GPU.*{reason}")

    def replace_driver(self):
        """Returns the file that the next cluster will load as NVIDIA's library."""
        self.enterContext(mock.patch.dict(os.environ, LD_LIBRARY_PATH=str(self.cluster.home)))
        return self.cluster.home / "libcuda.so.1"

    def test_no_driver_that_loads(self):
        self.replace_driver().write_text("")
        self.assert_uses_the_cpu("no NVIDIA driver")

    def test_driver_that_is_too_old(self):
        source = self.cluster.home / "driver.c"
        source.write_text(OLD_DRIVER)
        check(run(["gcc", "-shared", "-fPIC", source, "-o", self.replace_driver()]))
        self.assert_uses_the_cpu("driver version is insufficient")

    def test_setting_names_a_gpu_that_is_not_there(self):
        if self.options.device != "gpu":
            self.skipTest("it needs a GPU")
        self.assert_uses_the_cpu("invalid device ordinal", {"gpuagg.gpu": 1000})


class NoWorkerSlots(ShortageTest):
    server_settings = {"max_worker_processes": 0}

    def test_query_falls_back(self):
        self.db.run(TABLE)
        self.assert_falls_back(self.db, "raise max_worker_processes")


class ServiceLimits(ShortageTest):
    """The limits are the operating system's, on a new service that has no segment to spare."""

    def setUp(self):
        super().setUp()
        self.db.run(TABLE)
        kill(self.service_pid())
        self.service = self.service_pid()
        self.assert_offloads(QUERY)

    def assert_survives(self, resource, limit, reason):
        set_limit(self.service, resource, limit)
        session = self.connect()
        self.assert_falls_back(session, reason)
        set_limit(self.service, resource, "unlimited")
        self.assert_offloads(QUERY, session)
        self.assertEqual(self.service_pid(), self.service)

    def test_shared_memory_is_full(self):
        self.assert_survives("fsize", 2**20, "could not create shared memory")

    def test_address_space_is_full(self):
        if self.cluster.installation.sanitizer_variables:
            self.skipTest("AddressSanitizer cannot run under such a limit")
        limit = memory_bytes(self.service, "VmSize") + 6 * 2**20
        self.assert_survives("as", limit, "could not create shared memory")
