Global:
  model_name: PP-LCNet_x1_0_doc_ori
PostProcess:
  character_dict:
  - a
  - א
  name: CTCLabelDecode
PreProcess:
  transform_ops:
  - DecodeImage:
      img_mode: BGR
  - RecResizeImg:
      image_shape:
      - 3
      - 16
      - 32
