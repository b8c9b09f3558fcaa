import nibabel
import numpy as np
import pandas as pd
import pytest

from auditor.api import Loader, Roles, Source
from auditor.engine.data import loading
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study


class Cohort:
    """A folder of images and its table, to fill and then load."""

    def __init__(self, root, registry):
        self.root, self.registry, self.folder = root, registry, root / "images"
        self.folder.mkdir()
        self.atlas, self.environment, self.models = None, None, ()

    def add(self, name, voxels=None, affine=None, kind=nibabel.Nifti1Image):
        voxels = np.ones((3, 3, 3), np.float32) if voxels is None else voxels
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        nibabel.save(kind(voxels, np.eye(4) if affine is None else affine), path)
        return path

    def load(
        self,
        ids,
        *,
        subject="id",
        by_path=False,
        preview=False,
        columns=None,
        preparation=None,
        **settings,
    ):
        table = self.root / "table.csv"
        pd.DataFrame({"id": ids, "age": 50} | (columns or {})).to_csv(table, index=False)
        where = {"image_column": "id"} if by_path else {"images": self.folder}
        study = Study(
            data=Source(files=(table,), atlas=self.atlas, **where),
            models=self.models,
            roles=Roles(subject=subject, environment=self.environment),
            settings={"nifti": settings},
        )
        context = JobContext(study, self.registry, threads=2)
        self.notes = context.notes
        if preparation:
            loader = context.create(Loader, "nifti")
            return loader.load_prepared(study.data, study.roles, context, preparation)
        return loading.load(study, self.registry, context, preview=preview)

    def read(self, *paths, **settings):
        return self.load(paths, subject=None, by_path=True, **settings)


@pytest.fixture
def cohort(tmp_path, registry, monkeypatch):
    monkeypatch.setenv("AUDITOR_CACHE", str(tmp_path / "cache"))
    return Cohort(tmp_path, registry)
