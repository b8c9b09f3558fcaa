"""Keeps a finished audit, so that the same study of the same files is not even read again.

Any change misses it, and finds in the cache those fits and checks that the change leaves alone.
"""

import contextlib
from dataclasses import replace

from auditor.api import InputError
from auditor.engine.audit.provenance import now
from auditor.engine.audit.result import Audit
from auditor.engine.data.loading import loader_for, one_table
from auditor.engine.files import file_digest
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.jobs import JobResult
from auditor.engine.running.results_cache import Key, ResultsCache
from auditor.engine.study import Study, input_parts


class KeptAudit:
    """Make it before the files are read: one that is saved during the audit then changes its key.

    `software` is as for the cache, and `key` names whatever else the audit depends on.
    """

    def __init__(self, study: Study, registry: Registry, software: str, key: Key) -> None:
        self._key, self._cache = key, None
        # Reading the data names whatever is wrong with the files.
        with contextlib.suppress(InputError, OSError):
            if _follows_from_files(study, registry):
                self._files = list(dict.fromkeys(input_parts(study, registry)))
                saved = [file.stat().st_mtime_ns for file in self._files]
                facts = study, saved, registry.failures, registry.disabled
                self._cache = ResultsCache(study, registry, repr(facts), software, reuse=True)

    def get(self) -> Audit | None:
        """Dated now, like any other audit whose results were all in the cache."""
        if not (self._cache and (kept := self._cache.get(self._key))):
            return None
        audit: Audit = kept.value
        # By content too: some disks note the time of a change only to the nearest two seconds.
        if audit.report.provenance.data != tuple(map(file_digest, self._files)):
            return None
        provenance = audit.report.provenance.model_copy(update={"created": now()})
        return replace(audit, report=audit.report.model_copy(update={"provenance": provenance}))

    def put(self, audit: Audit) -> None:
        if self._cache and all(each.outcome != "failed" for each in audit.report.findings):
            self._cache.put(self._key, JobResult(audit))


def _follows_from_files(study: Study, registry: Registry) -> bool:
    """A model's reader, like a loader that is not `repeatable`, may ask a server or a database."""
    source = study.data
    if source.has_images or study.models or not source.files:
        return False
    tables = (one_table(source, path) for path in (*source.files, *source.join))
    return all(loader_for(table, registry).repeatable for table in tables)
