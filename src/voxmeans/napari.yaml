name: voxmeans
display_name: voxmeans
categories: [Segmentation]
contributions:
  commands:
    - id: voxmeans.segment
      title: Segment
      python_name: voxmeans._napari.widget:SegmentWidget
    - id: voxmeans.read
      title: Read
      python_name: voxmeans._napari.reader:get_reader
  readers:
    - command: voxmeans.read
      accepts_directories: true
      filename_patterns:
        ["*.nii", "*.nii.gz", "*.hdr", "*.mgz", "*.mgh", "*.dcm", "*.dicom", "*.ima", "*.nrrd",
         "*.nhdr", "*.mha", "*.mhd", "*.mrc", "*.map", "*.rec", "*.vgi", "*.czi", "*.nd2", "*.lif"]
  widgets:
    - command: voxmeans.segment
      display_name: Segment
