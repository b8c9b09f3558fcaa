import pandas as pd
import pytest

from auditor.api import Roles, Source
from auditor.engine.data import loading
from auditor.engine.data.columns import table_column
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study


@pytest.fixture(scope="session")
def load(registry):
    def load(*paths, roles=None, encoding=None, **settings):
        source = Source(files=paths, encoding=encoding)
        study = Study(data=source, roles=roles or Roles(), settings={"table": settings})
        return loading.load(study, registry, JobContext(study, registry))

    return load


@pytest.fixture(scope="session")
def typed():
    def typed(table):
        return pd.DataFrame({name: table_column(table, name).values for name in table.cells})

    return typed


@pytest.fixture
def read(tmp_path, load):
    def read(content, name="data.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load(path, **options)

    return read
