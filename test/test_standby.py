"""Resident columns on a hot standby, and through its promotion."""

from test.residency import SOURCE, ResidencyTest


class Standby(ResidencyTest):
    def test_replay_and_promotion(self):
        self.create_table()
        standby = self.start_standby()
        reader = self.connect(standby)
        self.assertEqual(reader.value("SELECT pg_is_in_recovery()"), "t")
        self.assert_resident(session=reader)

        self.replicate(reader, "UPDATE t SET v = -v WHERE v % 1000 = 0")
        self.assert_mixed(session=reader)
        self.replicate(reader, "VACUUM t")
        self.assert_resident(session=reader)
        self.replicate(reader, "DELETE FROM t WHERE v % 7 = 0", "VACUUM t")
        self.assert_resident(session=reader)
        self.replicate(reader, "TRUNCATE t", f"INSERT INTO t {SOURCE}(5, 7000) i", "VACUUM t")
        self.assert_resident(session=reader)

        standby.control("promote")
        self.assert_resident(session=reader)
        reader.run("UPDATE t SET v = 0 WHERE v % 1000 = 1")
        self.assert_mixed(session=reader)
        reader.run("DELETE FROM t WHERE v % 11 = 0", "VACUUM t")
        self.assert_resident(session=reader)
