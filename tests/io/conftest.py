import numpy as np
import pytest
from pydicom import Dataset, uid
from pydicom.dataset import FileMetaDataset


@pytest.fixture
def save_dicom():
    """Save one CT slice, or a file of frames. An attribute of None is left out."""

    def save(path, pixels, position=(0, 0, 0), *, syntax=None, **attributes):
        dataset = Dataset()
        dataset.file_meta = FileMetaDataset()
        dataset.SOPClassUID, dataset.SOPInstanceUID = uid.CTImageStorage, uid.generate_uid()
        meaning = attributes.pop("PhotometricInterpretation", "MONOCHROME2")
        dataset.set_pixel_data(pixels, meaning, attributes.pop("BitsStored", 8 * pixels.itemsize))
        if syntax:
            dataset.compress(syntax)
        defaults = {
            "PatientName": "Doe^Jane",
            "PatientID": "Doe1234",
            "SeriesDescription": "Doe's head",
            "Modality": "CT",
            "SeriesInstanceUID": "1.2.3",
            "ImagePositionPatient": position and [round(float(x), 6) for x in position],
            "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
            "PixelSpacing": [0.5, 0.25],
            "SliceThickness": 9,
        }
        dataset.update({k: v for k, v in (defaults | attributes).items() if v is not None})
        path.parent.mkdir(parents=True, exist_ok=True)
        dataset.save_as(path, enforce_file_format=True)
        return path

    return save


@pytest.fixture
def save_series(save_dicom):
    """Save slices at the given heights, under names that run against their order."""

    def save(folder, volume, heights=None, *, tilt=0, prefix="I", **attributes):
        cosine, sine = np.round([np.cos(np.radians(tilt)), np.sin(np.radians(tilt))], 7).tolist()
        attributes.setdefault("ImageOrientationPatient", [1, 0, 0, 0, cosine, -sine])
        for index, pixels in enumerate(volume):
            height = 2 * index if heights is None else heights[index]
            number = len(volume) - index
            path = folder / f"{prefix}{number}"
            save_dicom(path, pixels, (10, -20, 30 + height), InstanceNumber=number, **attributes)
        return folder

    return save
