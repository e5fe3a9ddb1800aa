from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
DTYPE_BFLOAT16: Dtype
DTYPE_BOOL: Dtype
DTYPE_FLOAT16: Dtype
DTYPE_FLOAT32: Dtype
DTYPE_INT32: Dtype
DTYPE_INT64: Dtype
DTYPE_INT8: Dtype
DTYPE_UINT8: Dtype
DTYPE_UNSPECIFIED: Dtype
MEMORY_FORMAT_CHANNELS_LAST: MemoryFormat
MEMORY_FORMAT_CONTIGUOUS: MemoryFormat
MEMORY_FORMAT_UNSPECIFIED: MemoryFormat
PADDING_MODE_CIRCULAR: PaddingMode
PADDING_MODE_CONSTANT: PaddingMode
PADDING_MODE_REFLECT: PaddingMode
PADDING_MODE_REPLICATE: PaddingMode
PADDING_MODE_UNSPECIFIED: PaddingMode
PADDING_RULE_SAME: PaddingRule
PADDING_RULE_SAME_LOWER: PaddingRule
PADDING_RULE_UNSPECIFIED: PaddingRule
PADDING_RULE_VALID: PaddingRule
RESIZE_MODE_BILINEAR: ResizeMode
RESIZE_MODE_NEAREST: ResizeMode
RESIZE_MODE_UNSPECIFIED: ResizeMode
ROUNDING_HALF_AWAY: Rounding
ROUNDING_HALF_EVEN: Rounding
ROUNDING_HALF_UP: Rounding
ROUNDING_UNSPECIFIED: Rounding

class ActivationAttributes(_message.Message):
    __slots__ = ["activation", "memory_format"]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    activation: ActivationFunction
    memory_format: MemoryFormat
    def __init__(self, activation: _Optional[_Union[ActivationFunction, _Mapping]] = ..., memory_format: _Optional[_Union[MemoryFormat, str]] = ...) -> None: ...

class ActivationBackwardAttributes(_message.Message):
    __slots__ = ["activation", "from_output", "memory_format"]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    FROM_OUTPUT_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    activation: ActivationFunction
    from_output: bool
    memory_format: MemoryFormat
    def __init__(self, activation: _Optional[_Union[ActivationFunction, _Mapping]] = ..., memory_format: _Optional[_Union[MemoryFormat, str]] = ..., from_output: bool = ...) -> None: ...

class ActivationBackwardRequest(_message.Message):
    __slots__ = ["attributes", "grad", "input"]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    GRAD_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    attributes: ActivationBackwardAttributes
    grad: Tensor
    input: Tensor
    def __init__(self, grad: _Optional[_Union[Tensor, _Mapping]] = ..., input: _Optional[_Union[Tensor, _Mapping]] = ..., attributes: _Optional[_Union[ActivationBackwardAttributes, _Mapping]] = ...) -> None: ...

class ActivationBackwardResponse(_message.Message):
    __slots__ = ["output", "stats"]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    output: Tensor
    stats: Stats
    def __init__(self, output: _Optional[_Union[Tensor, _Mapping]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class ActivationFunction(_message.Message):
    __slots__ = ["alpha", "approximate", "beta", "gamma", "max_val", "min_val", "name", "negative_slope", "threshold"]
    ALPHA_FIELD_NUMBER: _ClassVar[int]
    APPROXIMATE_FIELD_NUMBER: _ClassVar[int]
    BETA_FIELD_NUMBER: _ClassVar[int]
    GAMMA_FIELD_NUMBER: _ClassVar[int]
    MAX_VAL_FIELD_NUMBER: _ClassVar[int]
    MIN_VAL_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    NEGATIVE_SLOPE_FIELD_NUMBER: _ClassVar[int]
    THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    alpha: float
    approximate: str
    beta: float
    gamma: float
    max_val: float
    min_val: float
    name: str
    negative_slope: float
    threshold: float
    def __init__(self, name: _Optional[str] = ..., negative_slope: _Optional[float] = ..., alpha: _Optional[float] = ..., beta: _Optional[float] = ..., gamma: _Optional[float] = ..., min_val: _Optional[float] = ..., max_val: _Optional[float] = ..., threshold: _Optional[float] = ..., approximate: _Optional[str] = ...) -> None: ...

class ActivationRequest(_message.Message):
    __slots__ = ["attributes", "input"]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    attributes: ActivationAttributes
    input: Tensor
    def __init__(self, input: _Optional[_Union[Tensor, _Mapping]] = ..., attributes: _Optional[_Union[ActivationAttributes, _Mapping]] = ...) -> None: ...

class ActivationResponse(_message.Message):
    __slots__ = ["output", "stats"]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    output: Tensor
    stats: Stats
    def __init__(self, output: _Optional[_Union[Tensor, _Mapping]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class AxisAttributes(_message.Message):
    __slots__ = ["axis"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    axis: int
    def __init__(self, axis: _Optional[int] = ...) -> None: ...

class BatchNormAttributes(_message.Message):
    __slots__ = ["eps"]
    EPS_FIELD_NUMBER: _ClassVar[int]
    eps: float
    def __init__(self, eps: _Optional[float] = ...) -> None: ...

class Class(_message.Message):
    __slots__ = ["index", "label", "score"]
    INDEX_FIELD_NUMBER: _ClassVar[int]
    LABEL_FIELD_NUMBER: _ClassVar[int]
    SCORE_FIELD_NUMBER: _ClassVar[int]
    index: int
    label: str
    score: float
    def __init__(self, index: _Optional[int] = ..., label: _Optional[str] = ..., score: _Optional[float] = ...) -> None: ...

class ClassifyRequest(_message.Message):
    __slots__ = ["model", "picture", "top", "version"]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    model: str
    picture: bytes
    top: int
    version: str
    def __init__(self, model: _Optional[str] = ..., version: _Optional[str] = ..., picture: _Optional[bytes] = ..., top: _Optional[int] = ...) -> None: ...

class ClassifyResponse(_message.Message):
    __slots__ = ["classes", "stats"]
    CLASSES_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    classes: _containers.RepeatedCompositeFieldContainer[Class]
    stats: Stats
    def __init__(self, classes: _Optional[_Iterable[_Union[Class, _Mapping]]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class CloneAttributes(_message.Message):
    __slots__ = ["dtype", "memory_format"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    dtype: Dtype
    memory_format: MemoryFormat
    def __init__(self, dtype: _Optional[_Union[Dtype, str]] = ..., memory_format: _Optional[_Union[MemoryFormat, str]] = ...) -> None: ...

class CloneRequest(_message.Message):
    __slots__ = ["attributes", "input"]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    attributes: CloneAttributes
    input: Tensor
    def __init__(self, input: _Optional[_Union[Tensor, _Mapping]] = ..., attributes: _Optional[_Union[CloneAttributes, _Mapping]] = ...) -> None: ...

class CloneResponse(_message.Message):
    __slots__ = ["output", "stats"]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    output: Tensor
    stats: Stats
    def __init__(self, output: _Optional[_Union[Tensor, _Mapping]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class Conv2dAttributes(_message.Message):
    __slots__ = ["activation", "dilation", "groups", "memory_format", "padding", "padding_mode", "padding_rule", "stride", "tf32"]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    PADDING_MODE_FIELD_NUMBER: _ClassVar[int]
    PADDING_RULE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    TF32_FIELD_NUMBER: _ClassVar[int]
    activation: ActivationFunction
    dilation: _containers.RepeatedScalarFieldContainer[int]
    groups: int
    memory_format: MemoryFormat
    padding: _containers.RepeatedScalarFieldContainer[int]
    padding_mode: PaddingMode
    padding_rule: PaddingRule
    stride: _containers.RepeatedScalarFieldContainer[int]
    tf32: bool
    def __init__(self, stride: _Optional[_Iterable[int]] = ..., padding: _Optional[_Iterable[int]] = ..., dilation: _Optional[_Iterable[int]] = ..., padding_rule: _Optional[_Union[PaddingRule, str]] = ..., groups: _Optional[int] = ..., memory_format: _Optional[_Union[MemoryFormat, str]] = ..., padding_mode: _Optional[_Union[PaddingMode, str]] = ..., activation: _Optional[_Union[ActivationFunction, _Mapping]] = ..., tf32: bool = ...) -> None: ...

class Conv2dRequest(_message.Message):
    __slots__ = ["attributes", "bias", "input", "weight"]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    attributes: Conv2dAttributes
    bias: Tensor
    input: Tensor
    weight: Tensor
    def __init__(self, input: _Optional[_Union[Tensor, _Mapping]] = ..., weight: _Optional[_Union[Tensor, _Mapping]] = ..., bias: _Optional[_Union[Tensor, _Mapping]] = ..., attributes: _Optional[_Union[Conv2dAttributes, _Mapping]] = ...) -> None: ...

class Conv2dResponse(_message.Message):
    __slots__ = ["output", "stats"]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    output: Tensor
    stats: Stats
    def __init__(self, output: _Optional[_Union[Tensor, _Mapping]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class FoldAttributes(_message.Message):
    __slots__ = ["dilation", "kernel_size", "memory_format", "output_size", "padding", "padding_rule", "stride"]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    OUTPUT_SIZE_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    PADDING_RULE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    dilation: _containers.RepeatedScalarFieldContainer[int]
    kernel_size: _containers.RepeatedScalarFieldContainer[int]
    memory_format: MemoryFormat
    output_size: _containers.RepeatedScalarFieldContainer[int]
    padding: _containers.RepeatedScalarFieldContainer[int]
    padding_rule: PaddingRule
    stride: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, stride: _Optional[_Iterable[int]] = ..., padding: _Optional[_Iterable[int]] = ..., dilation: _Optional[_Iterable[int]] = ..., padding_rule: _Optional[_Union[PaddingRule, str]] = ..., kernel_size: _Optional[_Iterable[int]] = ..., memory_format: _Optional[_Union[MemoryFormat, str]] = ..., output_size: _Optional[_Iterable[int]] = ...) -> None: ...

class FoldRequest(_message.Message):
    __slots__ = ["attributes", "input"]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    attributes: FoldAttributes
    input: Tensor
    def __init__(self, input: _Optional[_Union[Tensor, _Mapping]] = ..., attributes: _Optional[_Union[FoldAttributes, _Mapping]] = ...) -> None: ...

class FoldResponse(_message.Message):
    __slots__ = ["output", "stats"]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    output: Tensor
    stats: Stats
    def __init__(self, output: _Optional[_Union[Tensor, _Mapping]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class GetServerInfoRequest(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class GetServerInfoResponse(_message.Message):
    __slots__ = ["cpu_fallback_reason", "device", "device_description", "max_batch", "max_batch_delay_seconds", "max_output_bytes", "max_request_bytes", "memory_limit_bytes", "version"]
    CPU_FALLBACK_REASON_FIELD_NUMBER: _ClassVar[int]
    DEVICE_DESCRIPTION_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    MAX_BATCH_DELAY_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MAX_BATCH_FIELD_NUMBER: _ClassVar[int]
    MAX_OUTPUT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_REQUEST_BYTES_FIELD_NUMBER: _ClassVar[int]
    MEMORY_LIMIT_BYTES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    cpu_fallback_reason: str
    device: str
    device_description: str
    max_batch: int
    max_batch_delay_seconds: float
    max_output_bytes: int
    max_request_bytes: int
    memory_limit_bytes: int
    version: str
    def __init__(self, version: _Optional[str] = ..., device: _Optional[str] = ..., device_description: _Optional[str] = ..., cpu_fallback_reason: _Optional[str] = ..., max_batch: _Optional[int] = ..., max_batch_delay_seconds: _Optional[float] = ..., memory_limit_bytes: _Optional[int] = ..., max_request_bytes: _Optional[int] = ..., max_output_bytes: _Optional[int] = ...) -> None: ...

class Graph(_message.Message):
    __slots__ = ["constants", "nodes", "outputs"]
    class ConstantsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    NODES_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    constants: _containers.MessageMap[str, Tensor]
    nodes: _containers.RepeatedCompositeFieldContainer[Node]
    outputs: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, nodes: _Optional[_Iterable[_Union[Node, _Mapping]]] = ..., constants: _Optional[_Mapping[str, Tensor]] = ..., outputs: _Optional[_Iterable[str]] = ...) -> None: ...

class LinearAttributes(_message.Message):
    __slots__ = ["tf32"]
    TF32_FIELD_NUMBER: _ClassVar[int]
    tf32: bool
    def __init__(self, tf32: bool = ...) -> None: ...

class ListModelsRequest(_message.Message):
    __slots__ = ["labels_of"]
    LABELS_OF_FIELD_NUMBER: _ClassVar[int]
    labels_of: str
    def __init__(self, labels_of: _Optional[str] = ...) -> None: ...

class ListModelsResponse(_message.Message):
    __slots__ = ["models"]
    MODELS_FIELD_NUMBER: _ClassVar[int]
    models: _containers.RepeatedCompositeFieldContainer[Model]
    def __init__(self, models: _Optional[_Iterable[_Union[Model, _Mapping]]] = ...) -> None: ...

class Model(_message.Message):
    __slots__ = ["batched", "error", "inputs", "labels", "name", "outputs", "preparation", "scores", "unbatched_reason", "version", "versions"]
    class LabelsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: int
        value: str
        def __init__(self, key: _Optional[int] = ..., value: _Optional[str] = ...) -> None: ...
    class PreparationEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    BATCHED_FIELD_NUMBER: _ClassVar[int]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    PREPARATION_FIELD_NUMBER: _ClassVar[int]
    SCORES_FIELD_NUMBER: _ClassVar[int]
    UNBATCHED_REASON_FIELD_NUMBER: _ClassVar[int]
    VERSIONS_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    batched: bool
    error: str
    inputs: _containers.RepeatedCompositeFieldContainer[TensorSpec]
    labels: _containers.ScalarMap[int, str]
    name: str
    outputs: _containers.RepeatedCompositeFieldContainer[TensorSpec]
    preparation: _containers.ScalarMap[str, str]
    scores: str
    unbatched_reason: str
    version: str
    versions: _containers.RepeatedCompositeFieldContainer[Model]
    def __init__(self, name: _Optional[str] = ..., version: _Optional[str] = ..., inputs: _Optional[_Iterable[_Union[TensorSpec, _Mapping]]] = ..., outputs: _Optional[_Iterable[_Union[TensorSpec, _Mapping]]] = ..., batched: bool = ..., error: _Optional[str] = ..., unbatched_reason: _Optional[str] = ..., versions: _Optional[_Iterable[_Union[Model, _Mapping]]] = ..., preparation: _Optional[_Mapping[str, str]] = ..., scores: _Optional[str] = ..., labels: _Optional[_Mapping[int, str]] = ...) -> None: ...

class NoAttributes(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Node(_message.Message):
    __slots__ = ["activation", "activation_backward", "add", "avg_pool2d", "batch_norm", "clone", "concat", "conv2d", "divide", "flatten", "fold", "global_avg_pool2d", "global_max_pool2d", "inputs", "linear", "max_pool2d", "multiply", "name", "pad", "prelu", "quantized_conv2d", "reshape", "resize", "softmax", "subtract", "unfold"]
    ACTIVATION_BACKWARD_FIELD_NUMBER: _ClassVar[int]
    ACTIVATION_FIELD_NUMBER: _ClassVar[int]
    ADD_FIELD_NUMBER: _ClassVar[int]
    AVG_POOL2D_FIELD_NUMBER: _ClassVar[int]
    BATCH_NORM_FIELD_NUMBER: _ClassVar[int]
    CLONE_FIELD_NUMBER: _ClassVar[int]
    CONCAT_FIELD_NUMBER: _ClassVar[int]
    CONV2D_FIELD_NUMBER: _ClassVar[int]
    DIVIDE_FIELD_NUMBER: _ClassVar[int]
    FLATTEN_FIELD_NUMBER: _ClassVar[int]
    FOLD_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_AVG_POOL2D_FIELD_NUMBER: _ClassVar[int]
    GLOBAL_MAX_POOL2D_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    LINEAR_FIELD_NUMBER: _ClassVar[int]
    MAX_POOL2D_FIELD_NUMBER: _ClassVar[int]
    MULTIPLY_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    PRELU_FIELD_NUMBER: _ClassVar[int]
    QUANTIZED_CONV2D_FIELD_NUMBER: _ClassVar[int]
    RESHAPE_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FIELD_NUMBER: _ClassVar[int]
    SOFTMAX_FIELD_NUMBER: _ClassVar[int]
    SUBTRACT_FIELD_NUMBER: _ClassVar[int]
    UNFOLD_FIELD_NUMBER: _ClassVar[int]
    activation: ActivationAttributes
    activation_backward: ActivationBackwardAttributes
    add: NoAttributes
    avg_pool2d: PoolAttributes
    batch_norm: BatchNormAttributes
    clone: CloneAttributes
    concat: AxisAttributes
    conv2d: Conv2dAttributes
    divide: NoAttributes
    flatten: AxisAttributes
    fold: FoldAttributes
    global_avg_pool2d: NoAttributes
    global_max_pool2d: NoAttributes
    inputs: _containers.RepeatedScalarFieldContainer[str]
    linear: LinearAttributes
    max_pool2d: PoolAttributes
    multiply: NoAttributes
    name: str
    pad: PadAttributes
    prelu: NoAttributes
    quantized_conv2d: QuantizedConv2dAttributes
    reshape: ReshapeAttributes
    resize: ResizeAttributes
    softmax: AxisAttributes
    subtract: NoAttributes
    unfold: UnfoldAttributes
    def __init__(self, name: _Optional[str] = ..., inputs: _Optional[_Iterable[str]] = ..., conv2d: _Optional[_Union[Conv2dAttributes, _Mapping]] = ..., quantized_conv2d: _Optional[_Union[QuantizedConv2dAttributes, _Mapping]] = ..., unfold: _Optional[_Union[UnfoldAttributes, _Mapping]] = ..., fold: _Optional[_Union[FoldAttributes, _Mapping]] = ..., pad: _Optional[_Union[PadAttributes, _Mapping]] = ..., clone: _Optional[_Union[CloneAttributes, _Mapping]] = ..., activation: _Optional[_Union[ActivationAttributes, _Mapping]] = ..., activation_backward: _Optional[_Union[ActivationBackwardAttributes, _Mapping]] = ..., add: _Optional[_Union[NoAttributes, _Mapping]] = ..., subtract: _Optional[_Union[NoAttributes, _Mapping]] = ..., multiply: _Optional[_Union[NoAttributes, _Mapping]] = ..., divide: _Optional[_Union[NoAttributes, _Mapping]] = ..., prelu: _Optional[_Union[NoAttributes, _Mapping]] = ..., max_pool2d: _Optional[_Union[PoolAttributes, _Mapping]] = ..., avg_pool2d: _Optional[_Union[PoolAttributes, _Mapping]] = ..., global_max_pool2d: _Optional[_Union[NoAttributes, _Mapping]] = ..., global_avg_pool2d: _Optional[_Union[NoAttributes, _Mapping]] = ..., batch_norm: _Optional[_Union[BatchNormAttributes, _Mapping]] = ..., linear: _Optional[_Union[LinearAttributes, _Mapping]] = ..., concat: _Optional[_Union[AxisAttributes, _Mapping]] = ..., flatten: _Optional[_Union[AxisAttributes, _Mapping]] = ..., reshape: _Optional[_Union[ReshapeAttributes, _Mapping]] = ..., softmax: _Optional[_Union[AxisAttributes, _Mapping]] = ..., resize: _Optional[_Union[ResizeAttributes, _Mapping]] = ...) -> None: ...

class PadAttributes(_message.Message):
    __slots__ = ["bottom", "left", "memory_format", "mode", "right", "top", "value"]
    BOTTOM_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    VALUE_FIELD_NUMBER: _ClassVar[int]
    bottom: int
    left: int
    memory_format: MemoryFormat
    mode: PaddingMode
    right: int
    top: int
    value: float
    def __init__(self, top: _Optional[int] = ..., left: _Optional[int] = ..., bottom: _Optional[int] = ..., right: _Optional[int] = ..., mode: _Optional[_Union[PaddingMode, str]] = ..., memory_format: _Optional[_Union[MemoryFormat, str]] = ..., value: _Optional[float] = ...) -> None: ...

class PadRequest(_message.Message):
    __slots__ = ["attributes", "input"]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    attributes: PadAttributes
    input: Tensor
    def __init__(self, input: _Optional[_Union[Tensor, _Mapping]] = ..., attributes: _Optional[_Union[PadAttributes, _Mapping]] = ...) -> None: ...

class PadResponse(_message.Message):
    __slots__ = ["output", "stats"]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    output: Tensor
    stats: Stats
    def __init__(self, output: _Optional[_Union[Tensor, _Mapping]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class Pictures(_message.Message):
    __slots__ = ["files"]
    FILES_FIELD_NUMBER: _ClassVar[int]
    files: _containers.RepeatedScalarFieldContainer[bytes]
    def __init__(self, files: _Optional[_Iterable[bytes]] = ...) -> None: ...

class PoolAttributes(_message.Message):
    __slots__ = ["ceil_mode", "count_include_pad", "dilation", "kernel_size", "padding", "padding_rule", "stride"]
    CEIL_MODE_FIELD_NUMBER: _ClassVar[int]
    COUNT_INCLUDE_PAD_FIELD_NUMBER: _ClassVar[int]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    PADDING_RULE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    ceil_mode: bool
    count_include_pad: bool
    dilation: _containers.RepeatedScalarFieldContainer[int]
    kernel_size: _containers.RepeatedScalarFieldContainer[int]
    padding: _containers.RepeatedScalarFieldContainer[int]
    padding_rule: PaddingRule
    stride: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, stride: _Optional[_Iterable[int]] = ..., padding: _Optional[_Iterable[int]] = ..., dilation: _Optional[_Iterable[int]] = ..., padding_rule: _Optional[_Union[PaddingRule, str]] = ..., kernel_size: _Optional[_Iterable[int]] = ..., ceil_mode: bool = ..., count_include_pad: bool = ...) -> None: ...

class PutTensorRequest(_message.Message):
    __slots__ = ["tensor"]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    tensor: Tensor
    def __init__(self, tensor: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...

class PutTensorResponse(_message.Message):
    __slots__ = ["id"]
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class QuantizedConv2dAttributes(_message.Message):
    __slots__ = ["dilation", "groups", "memory_format", "padding", "padding_rule", "rounding", "stride", "w_scale", "w_zero_point", "x_scale", "x_zero_point", "y_dtype", "y_scale", "y_zero_point"]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    PADDING_RULE_FIELD_NUMBER: _ClassVar[int]
    ROUNDING_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    W_SCALE_FIELD_NUMBER: _ClassVar[int]
    W_ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    X_SCALE_FIELD_NUMBER: _ClassVar[int]
    X_ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    Y_DTYPE_FIELD_NUMBER: _ClassVar[int]
    Y_SCALE_FIELD_NUMBER: _ClassVar[int]
    Y_ZERO_POINT_FIELD_NUMBER: _ClassVar[int]
    dilation: _containers.RepeatedScalarFieldContainer[int]
    groups: int
    memory_format: MemoryFormat
    padding: _containers.RepeatedScalarFieldContainer[int]
    padding_rule: PaddingRule
    rounding: Rounding
    stride: _containers.RepeatedScalarFieldContainer[int]
    w_scale: _containers.RepeatedScalarFieldContainer[float]
    w_zero_point: _containers.RepeatedScalarFieldContainer[int]
    x_scale: float
    x_zero_point: int
    y_dtype: Dtype
    y_scale: float
    y_zero_point: int
    def __init__(self, stride: _Optional[_Iterable[int]] = ..., padding: _Optional[_Iterable[int]] = ..., dilation: _Optional[_Iterable[int]] = ..., padding_rule: _Optional[_Union[PaddingRule, str]] = ..., groups: _Optional[int] = ..., memory_format: _Optional[_Union[MemoryFormat, str]] = ..., x_zero_point: _Optional[int] = ..., w_zero_point: _Optional[_Iterable[int]] = ..., y_scale: _Optional[float] = ..., x_scale: _Optional[float] = ..., w_scale: _Optional[_Iterable[float]] = ..., y_zero_point: _Optional[int] = ..., y_dtype: _Optional[_Union[Dtype, str]] = ..., rounding: _Optional[_Union[Rounding, str]] = ...) -> None: ...

class QuantizedConv2dRequest(_message.Message):
    __slots__ = ["attributes", "bias", "input", "weight"]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    BIAS_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    WEIGHT_FIELD_NUMBER: _ClassVar[int]
    attributes: QuantizedConv2dAttributes
    bias: Tensor
    input: Tensor
    weight: Tensor
    def __init__(self, input: _Optional[_Union[Tensor, _Mapping]] = ..., weight: _Optional[_Union[Tensor, _Mapping]] = ..., bias: _Optional[_Union[Tensor, _Mapping]] = ..., attributes: _Optional[_Union[QuantizedConv2dAttributes, _Mapping]] = ...) -> None: ...

class QuantizedConv2dResponse(_message.Message):
    __slots__ = ["output", "stats"]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    output: Tensor
    stats: Stats
    def __init__(self, output: _Optional[_Union[Tensor, _Mapping]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class ReshapeAttributes(_message.Message):
    __slots__ = ["shape"]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shape: _Optional[_Iterable[int]] = ...) -> None: ...

class ResizeAttributes(_message.Message):
    __slots__ = ["align_corners", "mode", "scale_factor", "size"]
    ALIGN_CORNERS_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    SCALE_FACTOR_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    align_corners: bool
    mode: ResizeMode
    scale_factor: _containers.RepeatedScalarFieldContainer[float]
    size: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, size: _Optional[_Iterable[int]] = ..., scale_factor: _Optional[_Iterable[float]] = ..., mode: _Optional[_Union[ResizeMode, str]] = ..., align_corners: bool = ...) -> None: ...

class RunRequest(_message.Message):
    __slots__ = ["graph", "inputs", "model", "pictures", "version"]
    class InputsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    class PicturesEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Pictures
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Pictures, _Mapping]] = ...) -> None: ...
    GRAPH_FIELD_NUMBER: _ClassVar[int]
    INPUTS_FIELD_NUMBER: _ClassVar[int]
    MODEL_FIELD_NUMBER: _ClassVar[int]
    PICTURES_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    graph: Graph
    inputs: _containers.MessageMap[str, Tensor]
    model: str
    pictures: _containers.MessageMap[str, Pictures]
    version: str
    def __init__(self, graph: _Optional[_Union[Graph, _Mapping]] = ..., model: _Optional[str] = ..., inputs: _Optional[_Mapping[str, Tensor]] = ..., version: _Optional[str] = ..., pictures: _Optional[_Mapping[str, Pictures]] = ...) -> None: ...

class RunResponse(_message.Message):
    __slots__ = ["outputs", "stats"]
    class OutputsEntry(_message.Message):
        __slots__ = ["key", "value"]
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: Tensor
        def __init__(self, key: _Optional[str] = ..., value: _Optional[_Union[Tensor, _Mapping]] = ...) -> None: ...
    OUTPUTS_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    outputs: _containers.MessageMap[str, Tensor]
    stats: Stats
    def __init__(self, outputs: _Optional[_Mapping[str, Tensor]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class Stats(_message.Message):
    __slots__ = ["batch_size", "compute_seconds", "device", "download_seconds", "model_version", "prepare_seconds", "queue_seconds", "upload_seconds"]
    BATCH_SIZE_FIELD_NUMBER: _ClassVar[int]
    COMPUTE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    DEVICE_FIELD_NUMBER: _ClassVar[int]
    DOWNLOAD_SECONDS_FIELD_NUMBER: _ClassVar[int]
    MODEL_VERSION_FIELD_NUMBER: _ClassVar[int]
    PREPARE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    QUEUE_SECONDS_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_SECONDS_FIELD_NUMBER: _ClassVar[int]
    batch_size: int
    compute_seconds: float
    device: str
    download_seconds: float
    model_version: str
    prepare_seconds: float
    queue_seconds: float
    upload_seconds: float
    def __init__(self, batch_size: _Optional[int] = ..., device: _Optional[str] = ..., queue_seconds: _Optional[float] = ..., prepare_seconds: _Optional[float] = ..., upload_seconds: _Optional[float] = ..., compute_seconds: _Optional[float] = ..., download_seconds: _Optional[float] = ..., model_version: _Optional[str] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ["data", "dtype", "id", "memory_format", "shape", "store", "values"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    MEMORY_FORMAT_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    STORE_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    dtype: Dtype
    id: str
    memory_format: MemoryFormat
    shape: _containers.RepeatedScalarFieldContainer[int]
    store: bool
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, dtype: _Optional[_Union[Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., memory_format: _Optional[_Union[MemoryFormat, str]] = ..., data: _Optional[bytes] = ..., values: _Optional[_Iterable[float]] = ..., id: _Optional[str] = ..., store: bool = ...) -> None: ...

class TensorSpec(_message.Message):
    __slots__ = ["dtype", "name", "shape"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    dtype: Dtype
    name: str
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, name: _Optional[str] = ..., dtype: _Optional[_Union[Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class UnfoldAttributes(_message.Message):
    __slots__ = ["dilation", "kernel_size", "padding", "padding_rule", "stride"]
    DILATION_FIELD_NUMBER: _ClassVar[int]
    KERNEL_SIZE_FIELD_NUMBER: _ClassVar[int]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    PADDING_RULE_FIELD_NUMBER: _ClassVar[int]
    STRIDE_FIELD_NUMBER: _ClassVar[int]
    dilation: _containers.RepeatedScalarFieldContainer[int]
    kernel_size: _containers.RepeatedScalarFieldContainer[int]
    padding: _containers.RepeatedScalarFieldContainer[int]
    padding_rule: PaddingRule
    stride: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, stride: _Optional[_Iterable[int]] = ..., padding: _Optional[_Iterable[int]] = ..., dilation: _Optional[_Iterable[int]] = ..., padding_rule: _Optional[_Union[PaddingRule, str]] = ..., kernel_size: _Optional[_Iterable[int]] = ...) -> None: ...

class UnfoldRequest(_message.Message):
    __slots__ = ["attributes", "input"]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    attributes: UnfoldAttributes
    input: Tensor
    def __init__(self, input: _Optional[_Union[Tensor, _Mapping]] = ..., attributes: _Optional[_Union[UnfoldAttributes, _Mapping]] = ...) -> None: ...

class UnfoldResponse(_message.Message):
    __slots__ = ["output", "stats"]
    OUTPUT_FIELD_NUMBER: _ClassVar[int]
    STATS_FIELD_NUMBER: _ClassVar[int]
    output: Tensor
    stats: Stats
    def __init__(self, output: _Optional[_Union[Tensor, _Mapping]] = ..., stats: _Optional[_Union[Stats, _Mapping]] = ...) -> None: ...

class Dtype(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class MemoryFormat(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class PaddingRule(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class PaddingMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Rounding(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class ResizeMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
