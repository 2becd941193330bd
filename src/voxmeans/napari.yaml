name: voxmeans
display_name: voxmeans
categories: [Segmentation]
contributions:
  commands:
    - id: voxmeans.segment
      title: Segment
      python_name: voxmeans._napari.widget:SegmentWidget
  widgets:
    - command: voxmeans.segment
      display_name: Segment
