Global:
  model_name: PP-LCNet_x1_0_doc_ori
PostProcess:
  Topk:
    label_list:
    - a
    - b
    - c
    - é
    topk: 2
PreProcess:
  transform_ops:
  - ResizeImage:
      size: 8
  - NormalizeImage:
      mean:
      - 0.485
      - 0.456
      - 0.406
      std:
      - 0.229
      - 0.224
      - 0.225
  - ToCHWImage: null
