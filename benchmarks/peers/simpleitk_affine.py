"""SimpleITK's affine registration of each scan to a template, on one thread.

The folder holds template.nii, mask.nii (where the two are compared), grid.nii and scans.json. This
writes volumes.npy, the scans on that grid. It prints the CPU seconds of registering, and of all.

Of eight set-ups, those as quick as this one matched the template less well. Mattes' mutual
information at three levels was slower, and gave a lower R² for age.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import SimpleITK


def pose_of(scan, template, mask):
    method = SimpleITK.ImageRegistrationMethod()
    method.SetMetricAsCorrelation()
    method.SetMetricFixedMask(mask)
    method.SetMetricSamplingStrategy(method.REGULAR)
    method.SetMetricSamplingPercentage(1, seed=1)
    # Gradients are then taken at the sampled points alone.
    method.MetricUseFixedImageGradientFilterOff()
    method.MetricUseMovingImageGradientFilterOff()
    method.SetInterpolator(SimpleITK.sitkLinear)
    # The loader's own two levels.
    method.SetShrinkFactorsPerLevel([3, 2])
    method.SetSmoothingSigmasPerLevel([12, 5])
    method.SmoothingSigmasAreSpecifiedInPhysicalUnitsOn()
    method.SetOptimizerAsRegularStepGradientDescent(
        learningRate=2, minStep=0.1, numberOfIterations=100, gradientMagnitudeTolerance=1e-8
    )
    method.SetOptimizerScalesFromPhysicalShift()
    by_mass, affine = (
        SimpleITK.CenteredTransformInitializerFilter.MOMENTS,
        SimpleITK.AffineTransform(3),
    )
    method.SetInitialTransform(
        SimpleITK.CenteredTransformInitializer(template, scan, affine, by_mass)
    )
    return method.Execute(template, scan)


def main(folder):
    SimpleITK.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
    names = ("template.nii", "mask.nii", "grid.nii")
    template, mask, grid = (SimpleITK.ReadImage(folder / name) for name in names)
    start, registering, volumes = time.process_time(), 0, []
    for path in json.loads((folder / "scans.json").read_text()):
        scan = SimpleITK.ReadImage(path, SimpleITK.sitkFloat32)
        registering -= time.process_time()
        pose = pose_of(scan, template, mask)
        registering += time.process_time()
        moved = SimpleITK.Resample(scan, grid, pose, SimpleITK.sitkLinear)
        volumes.append(SimpleITK.GetArrayFromImage(moved).T)
    print(json.dumps([registering, time.process_time() - start]))
    np.save(folder / "volumes.npy", volumes)


main(Path(sys.argv[1]))
