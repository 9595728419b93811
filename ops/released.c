/* The ops of release 0.1. Its manual told users to register any other op that they needed, so an op that a program
 * registers takes the place of a later built-in one. This list therefore never changes. */
#include "ops/builtin.h"
#include "ops/packs.h"

static const char names[] =
    "Abs Acos Acosh Add AddN AddV2 All Angle Any ArgMax ArgMin Asin Asinh Assert AssignAddVariableOp "
    "AssignSubVariableOp AssignVariableOp Atan Atan2 Atanh AvgPool BatchMatMul BatchMatMulV2 BatchMatMulV3 "
    "BatchToSpace BatchToSpaceND BiasAdd BiasAddV1 Bitcast BitwiseAnd BitwiseOr BitwiseXor BroadcastArgs "
    "BroadcastTo Case Cast Ceil CheckNumerics ClipByValue Complex ComplexAbs Concat ConcatV2 Conj Const Conv2D "
    "Conv2DBackpropInput Cos Cosh Cumprod Cumsum DepthToSpace DepthwiseConv2dNative Div DivNoNan Einsum Elu "
    "EmptyTensorList EnsureShape Equal Erf Erfc Exp ExpandDims Expm1 Fill Floor FloorDiv FloorMod FusedBatchNorm "
    "FusedBatchNormV2 FusedBatchNormV3 Gather GatherNd GatherV2 Greater GreaterEqual HostCall HostKernel Identity "
    "IdentityN If Imag Inv Invert InvertPermutation IsFinite IsInf IsNan IteratorGetNext IteratorHasNext LRN "
    "LeakyRelu LeftShift Less LessEqual Lgamma Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul "
    "MatrixBandPart Max MaxPool Maximum Mean Min Minimum MirrorPad Mod Mul MulNoNan Neg NoOp NotEqual OneHot "
    "OnesLike Pack Pad PadV2 PartitionedCall Placeholder PlaceholderWithDefault Pow PreventGradient Prod "
    "RandomStandardNormal RandomUniform Range Rank ReadVariableOp Real RealDiv Reciprocal Relu Relu6 Reshape "
    "ResizeBilinear ResizeNearestNeighbor ResourceGather ResourceGatherNd ReverseSequence ReverseV2 RightShift Rint "
    "Roll Round Rsqrt ScatterNd Select SelectV2 Selu Shape ShapeN Sigmoid Sign Sin Sinh Size Slice Snapshot Softmax "
    "Softplus Softsign SpaceToBatch SpaceToBatchND SpaceToDepth Split SplitV Sqrt Square SquaredDifference Squeeze "
    "StatefulPartitionedCall StatelessCase StatelessIf StatelessWhile StopGradient StridedSlice Sub Sum Tan Tanh "
    "TenonEngine TensorListConcat TensorListConcatV2 TensorListElementShape TensorListFromTensor TensorListGather "
    "TensorListGetItem TensorListLength TensorListPopBack TensorListPushBack TensorListReserve TensorListResize "
    "TensorListScatter TensorListScatterIntoExistingList TensorListScatterV2 TensorListSetItem TensorListSplit "
    "TensorListStack TensorScatterAdd TensorScatterUpdate Tile TopKV2 Transpose TruncateDiv TruncateMod "
    "TruncatedNormal Unpack VarHandleOp VarIsInitializedOp Where While Xdivy Xlog1py Xlogy ZerosLike ";

bool tn_op_keeps_name(const char *name) { return tn_is_listed(names, name) || name[0] == '_'; }
