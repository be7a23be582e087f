"""Protobuf messages, checkpoints, graph files and SavedModels."""

from eddyflow.v1.names import export

export("formats.protos", """AttrValue ConfigProto Event GPUOptions GraphDef GraphOptions HistogramProto LogMessage
    MetaGraphDef NameAttrList NodeDef OptimizerOptions RunMetadata RunOptions SessionLog Summary SummaryMetadata
    TensorInfo""")
export("formats.protos", """BytesList ClusterDef Example Feature FeatureList FeatureLists Features FloatList Int64List
    JobDef SaverDef SequenceExample""", "train")
export("formats.protos", "Event SessionLog Summary TaggedRunMetadata", "summary")
export("api.tensor_protos", "make_ndarray make_tensor_proto")
