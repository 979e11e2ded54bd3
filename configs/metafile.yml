# Every figure here is as reported by the paper. None was measured with this code, and there are no weights.
# FLOPs are multiply-accumulates, as the paper counts them.
Collections:
  - Name: PLG-ViT
    README: README.md
    Paper:
      Title: 'PLG-ViT: Vision Transformer with Parallel Local and Global Self-Attention'
    Metadata:
      Source of figures: reported by the paper

Models:
  - Name: plgvit_t_in1k
    In Collection: PLG-ViT
    Config: configs/plgvit_t_in1k.py
    Metadata: {Paper Tables: [1, 5, 6], Parameters: 26600000, FLOPs: 4300000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.4, Top 5 Accuracy: 96.4}
  - Name: plgvit_s_in1k
    In Collection: PLG-ViT
    Config: configs/plgvit_s_in1k.py
    Metadata: {Paper Tables: [1], Parameters: 52000000, FLOPs: 8600000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 84.0}
  - Name: plgvit_b_in1k
    In Collection: PLG-ViT
    Config: configs/plgvit_b_in1k.py
    Metadata: {Paper Tables: [1], Parameters: 91000000, FLOPs: 15200000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 84.5}
  - Name: mask_rcnn_plgvit_t_3x
    In Collection: PLG-ViT
    Config: configs/mask_rcnn_plgvit_t_3x.py
    Metadata: {Paper Tables: [2], Parameters: 46300000, FLOPs: 250000000000}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 48.2, box AP50: 69.5, box AP75: 53.0, mask AP: 42.9, mask AP50: 66.9, mask AP75: 46.1}
  - Name: mask_rcnn_plgvit_s_3x
    In Collection: PLG-ViT
    Config: configs/mask_rcnn_plgvit_s_3x.py
    Metadata: {Paper Tables: [2], Parameters: 71200000, FLOPs: 335000000000}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 49.0, box AP50: 70.2, box AP75: 53.8, mask AP: 43.5, mask AP50: 67.2, mask AP75: 46.5}
  - Name: mask_rcnn_plgvit_b_3x
    In Collection: PLG-ViT
    Config: configs/mask_rcnn_plgvit_b_3x.py
    Metadata: {Paper Tables: [2], Parameters: 110500000, FLOPs: 461000000000}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 49.5, box AP50: 70.6, box AP75: 54.0, mask AP: 43.8, mask AP50: 67.7, mask AP75: 47.3}
  - Name: faster_rcnn_r50_1x
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_r50_1x.py
    Metadata: {Paper Tables: [3], Parameters: 41500000, FLOPs: 207000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 37.4, box AP50: 58.1, box AP75: 40.4, box APs: 21.2, box APm: 41.0, box APl: 48.1}
  - Name: faster_rcnn_convnext_t_1x
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_convnext_t_1x.py
    Metadata: {Paper Tables: [3], Parameters: 45500000, FLOPs: 209000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 43.5, box AP50: 65.8, box AP75: 47.7, box APs: 26.8, box APm: 47.2, box APl: 56.6}
  - Name: faster_rcnn_swin_t_1x
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_swin_t_1x.py
    Metadata: {Paper Tables: [3], Parameters: 45200000, FLOPs: 211000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 42.0, box AP50: 64.8, box AP75: 45.9, box APs: 26.1, box APm: 45.5, box APl: 55.5}
  - Name: faster_rcnn_pvtv2_b2_1x
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_pvtv2_b2_1x.py
    Metadata: {Paper Tables: [3], Parameters: 42400000, FLOPs: 184000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 44.9, box AP50: 67.2, box AP75: 49.0, box APs: 29.2, box APm: 48.6, box APl: 58.8}
  - Name: faster_rcnn_plgvit_t_1x
    In Collection: PLG-ViT
    Config: configs/faster_rcnn_plgvit_t_1x.py
    Metadata: {Paper Tables: [3], Parameters: 43600000, FLOPs: 197000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 45.1, box AP50: 67.2, box AP75: 49.2, box APs: 27.8, box APm: 48.7, box APl: 59.4}
  - Name: retinanet_r50_1x
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_r50_1x.py
    Metadata: {Paper Tables: [3], Parameters: 37400000, FLOPs: 239000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 36.5, box AP50: 55.4, box AP75: 39.1, box APs: 20.4, box APm: 40.3, box APl: 48.1}
  - Name: retinanet_convnext_t_1x
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_convnext_t_1x.py
    Metadata: {Paper Tables: [3], Parameters: 38800000, FLOPs: 243000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 43.4, box AP50: 64.1, box AP75: 46.8, box APs: 26.9, box APm: 47.8, box APl: 56.6}
  - Name: retinanet_swin_t_1x
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_swin_t_1x.py
    Metadata: {Paper Tables: [3], Parameters: 38500000, FLOPs: 245000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 41.9, box AP50: 62.8, box AP75: 44.7, box APs: 25.4, box APm: 45.5, box APl: 55.1}
  - Name: retinanet_pvtv2_b2_1x
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_pvtv2_b2_1x.py
    Metadata: {Paper Tables: [3], Parameters: 35100000, FLOPs: 218000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 44.6, box AP50: 65.6, box AP75: 47.6, box APs: 27.4, box APm: 48.8, box APl: 58.6}
  - Name: retinanet_plgvit_t_1x
    In Collection: PLG-ViT
    Config: configs/retinanet_plgvit_t_1x.py
    Metadata: {Paper Tables: [3], Parameters: 36700000, FLOPs: 231000000000}
    Results:
      - Task: Object Detection
        Dataset: COCO
        Metrics: {box AP: 44.8, box AP50: 65.7, box AP75: 48.3, box APs: 28.0, box APm: 49.0, box APl: 58.6}
  - Name: faster_rcnn_r50_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_r50_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 31.0, box AP50: 55.9, box AP75: 29.4, box APs: 14.7, box APm: 36.0, box APl: 50.9}
  - Name: faster_rcnn_convnext_t_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_convnext_t_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 33.3, box AP50: 59.5, box AP75: 31.5, box APs: 16.1, box APm: 37.5, box APl: 55.2}
  - Name: faster_rcnn_swin_t_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_swin_t_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 32.1, box AP50: 58.8, box AP75: 29.8, box APs: 15.2, box APm: 37.0, box APl: 53.7}
  - Name: faster_rcnn_pvtv2_b2_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_pvtv2_b2_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 32.9, box AP50: 59.0, box AP75: 31.4, box APs: 16.1, box APm: 37.2, box APl: 54.3}
  - Name: faster_rcnn_plgvit_t_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/faster_rcnn_plgvit_t_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 33.7, box AP50: 60.3, box AP75: 32.6, box APs: 16.4, box APm: 38.7, box APl: 54.6}
  - Name: retinanet_r50_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_r50_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 28.6, box AP50: 52.1, box AP75: 26.6, box APs: 10.6, box APm: 34.6, box APl: 49.6}
  - Name: retinanet_convnext_t_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_convnext_t_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 33.0, box AP50: 59.0, box AP75: 31.1, box APs: 13.9, box APm: 38.5, box APl: 55.9}
  - Name: retinanet_swin_t_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_swin_t_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 31.8, box AP50: 57.4, box AP75: 29.8, box APs: 13.1, box APm: 37.3, box APl: 55.1}
  - Name: retinanet_pvtv2_b2_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_pvtv2_b2_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 32.4, box AP50: 58.4, box AP75: 30.8, box APs: 13.9, box APm: 37.9, box APl: 55.1}
  - Name: retinanet_plgvit_t_1x_bdd100k
    In Collection: PLG-ViT
    Config: configs/retinanet_plgvit_t_1x_bdd100k.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: BDD100K
        Metrics: {box AP: 33.0, box AP50: 58.9, box AP75: 31.4, box APs: 14.2, box APm: 38.6, box APl: 55.5}
  - Name: faster_rcnn_r50_1x_agar
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_r50_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 55.4, box AP50: 79.1, box AP75: 65.2, box APs: 2.4, box APm: 40.2, box APl: 62.3}
  - Name: faster_rcnn_convnext_t_1x_agar
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_convnext_t_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 54.3, box AP50: 79.3, box AP75: 61.5, box APs: 3.4, box APm: 39.5, box APl: 60.7}
  - Name: faster_rcnn_swin_t_1x_agar
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_swin_t_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 56.7, box AP50: 79.3, box AP75: 67.5, box APs: 2.8, box APm: 42.1, box APl: 63.1}
  - Name: faster_rcnn_pvtv2_b2_1x_agar
    In Collection: PLG-ViT
    Config: configs/baselines/faster_rcnn_pvtv2_b2_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 54.0, box AP50: 79.9, box AP75: 61.3, box APs: 3.7, box APm: 39.6, box APl: 60.5}
  - Name: faster_rcnn_plgvit_t_1x_agar
    In Collection: PLG-ViT
    Config: configs/faster_rcnn_plgvit_t_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 58.4, box AP50: 80.3, box AP75: 69.6, box APs: 4.6, box APm: 44.0, box APl: 64.4}
  - Name: retinanet_r50_1x_agar
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_r50_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 49.3, box AP50: 76.6, box AP75: 55.9, box APs: 8.2, box APm: 29.6, box APl: 57.8}
  - Name: retinanet_convnext_t_1x_agar
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_convnext_t_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 52.9, box AP50: 80.6, box AP75: 58.5, box APs: 11.5, box APm: 33.3, box APl: 60.6}
  - Name: retinanet_swin_t_1x_agar
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_swin_t_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 55.6, box AP50: 80.7, box AP75: 65.1, box APs: 12.2, box APm: 37.7, box APl: 62.7}
  - Name: retinanet_pvtv2_b2_1x_agar
    In Collection: PLG-ViT
    Config: configs/baselines/retinanet_pvtv2_b2_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 55.3, box AP50: 81.4, box AP75: 62.6, box APs: 13.8, box APm: 36.9, box APl: 61.6}
  - Name: retinanet_plgvit_t_1x_agar
    In Collection: PLG-ViT
    Config: configs/retinanet_plgvit_t_1x_agar.py
    Metadata: {Paper Tables: [3]}
    Results:
      - Task: Object Detection
        Dataset: AGAR
        Metrics: {box AP: 56.5, box AP50: 80.8, box AP75: 66.7, box APs: 13.9, box APm: 38.2, box APl: 63.9}
  - Name: upernet_plgvit_t_160k
    In Collection: PLG-ViT
    Config: configs/upernet_plgvit_t_160k.py
    Metadata: {Paper Tables: [4], Parameters: 56000000, FLOPs: 925000000000}
    Results:
      - Task: Semantic Segmentation
        Dataset: ADE20K
        Metrics: {mIoU: 46.4, mIoU(ms+flip): 47.2}
  - Name: upernet_plgvit_s_160k
    In Collection: PLG-ViT
    Config: configs/upernet_plgvit_s_160k.py
    Metadata: {Paper Tables: [4], Parameters: 83000000, FLOPs: 1014000000000}
    Results:
      - Task: Semantic Segmentation
        Dataset: ADE20K
        Metrics: {mIoU: 48.0, mIoU(ms+flip): 48.6}
  - Name: upernet_plgvit_b_160k
    In Collection: PLG-ViT
    Config: configs/upernet_plgvit_b_160k.py
    Metadata: {Paper Tables: [4], Parameters: 125000000, FLOPs: 1147000000000}
    Results:
      - Task: Semantic Segmentation
        Dataset: ADE20K
        Metrics: {mIoU: 49.9, mIoU(ms+flip): 50.7}
  - Name: plgvit_t_no_plg_sa_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_no_plg_sa_in1k.py
    Metadata: {Paper Tables: [5], Parameters: 28800000, FLOPs: 4900000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.2, Top 5 Accuracy: 96.5}
  - Name: plgvit_t_no_ccf_ffn_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_no_ccf_ffn_in1k.py
    Metadata: {Paper Tables: [5], Parameters: 26300000, FLOPs: 4200000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 82.6, Top 5 Accuracy: 96.2}
  - Name: plgvit_t_no_conv_pe_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_no_conv_pe_in1k.py
    Metadata: {Paper Tables: [5], Parameters: 25600000, FLOPs: 4200000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.3, Top 5 Accuracy: 96.5}
  - Name: plgvit_t_swin_config_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_swin_config_in1k.py
    Metadata: {Paper Tables: [5], Parameters: 30000000, FLOPs: 4700000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 82.9, Top 5 Accuracy: 96.3}
  - Name: plgvit_t_no_rel_pos_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_no_rel_pos_in1k.py
    Metadata: {Paper Tables: [5], Parameters: 26500000, FLOPs: 4300000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.3, Top 5 Accuracy: 96.4}
  - Name: plgvit_t_no_ch_split_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_no_ch_split_in1k.py
    Metadata: {Paper Tables: [5], Parameters: 35700000, FLOPs: 6700000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.7, Top 5 Accuracy: 96.7}
  - Name: mask_rcnn_plgvit_t_no_plg_sa_ms_1x
    In Collection: PLG-ViT
    Config: configs/ablations/mask_rcnn_plgvit_t_no_plg_sa_ms_1x.py
    Metadata: {Paper Tables: [5]}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 46.0, mask AP: 41.2}
  - Name: mask_rcnn_plgvit_t_no_ccf_ffn_ms_1x
    In Collection: PLG-ViT
    Config: configs/ablations/mask_rcnn_plgvit_t_no_ccf_ffn_ms_1x.py
    Metadata: {Paper Tables: [5]}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 43.7, mask AP: 40.1}
  - Name: mask_rcnn_plgvit_t_no_conv_pe_ms_1x
    In Collection: PLG-ViT
    Config: configs/ablations/mask_rcnn_plgvit_t_no_conv_pe_ms_1x.py
    Metadata: {Paper Tables: [5]}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 45.7, mask AP: 40.8}
  - Name: mask_rcnn_plgvit_t_swin_config_ms_1x
    In Collection: PLG-ViT
    Config: configs/ablations/mask_rcnn_plgvit_t_swin_config_ms_1x.py
    Metadata: {Paper Tables: [5]}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 44.6, mask AP: 40.7}
  - Name: mask_rcnn_plgvit_t_no_rel_pos_ms_1x
    In Collection: PLG-ViT
    Config: configs/ablations/mask_rcnn_plgvit_t_no_rel_pos_ms_1x.py
    Metadata: {Paper Tables: [5]}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 45.6, mask AP: 40.8}
  - Name: mask_rcnn_plgvit_t_no_ch_split_ms_1x
    In Collection: PLG-ViT
    Config: configs/ablations/mask_rcnn_plgvit_t_no_ch_split_ms_1x.py
    Metadata: {Paper Tables: [5]}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 46.3, mask AP: 41.5}
  - Name: mask_rcnn_plgvit_t_ms_1x
    In Collection: PLG-ViT
    Config: configs/ablations/mask_rcnn_plgvit_t_ms_1x.py
    Metadata: {Paper Tables: [5]}
    Results:
      - Task: Instance Segmentation
        Dataset: COCO
        Metrics: {box AP: 46.2, mask AP: 41.3}
  - Name: plgvit_t_window7_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_window7_in1k.py
    Metadata: {Paper Tables: [1, 6], Parameters: 26600000, FLOPs: 4000000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 82.9, Top 5 Accuracy: 96.3}
  - Name: plgvit_t_window10_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_window10_in1k.py
    Metadata: {Paper Tables: [6], Parameters: 26600000, FLOPs: 4100000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.1, Top 5 Accuracy: 96.3}
  - Name: plgvit_t_window18_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_window18_in1k.py
    Metadata: {Paper Tables: [6], Parameters: 26700000, FLOPs: 4800000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.2, Top 5 Accuracy: 96.4}
  - Name: plgvit_t_ppm_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_ppm_in1k.py
    Metadata: {Paper Tables: [6], Parameters: 26300000, FLOPs: 4100000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.1, Top 5 Accuracy: 96.4}
  - Name: plgvit_t_max_pool_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_max_pool_in1k.py
    Metadata: {Paper Tables: [6], Parameters: 26600000, FLOPs: 4300000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.2, Top 5 Accuracy: 96.4}
  - Name: plgvit_t_avg_pool_in1k
    In Collection: PLG-ViT
    Config: configs/ablations/plgvit_t_avg_pool_in1k.py
    Metadata: {Paper Tables: [6], Parameters: 26600000, FLOPs: 4300000000}
    Results:
      - Task: Image Classification
        Dataset: ImageNet-1k
        Metrics: {Top 1 Accuracy: 83.1, Top 5 Accuracy: 96.3}
