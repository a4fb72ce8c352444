// The calls, with good arguments. An argument is a kind, or a number. `!` marks an object that the call uses up.
#pragma once

constexpr char CALLS[] = R"(
cuInit flags
cuDriverGetVersion out
cuGetErrorName choice out
cuDeviceGet out device
cuDeviceGetCount out
cuDeviceGetName out room device
cuDeviceGetUuid_v2 out device
cuDeviceTotalMem_v2 out device
cuDeviceGetAttribute out choice device
cuDeviceComputeCapability out out device
cuDeviceGetPCIBusId out room device
cuDeviceGetByPCIBusId out bus
cuDeviceCanAccessPeer out device device
cuDeviceGetP2PAttribute out choice device device

cuDevicePrimaryCtxRetain out device
cuDevicePrimaryCtxGetState device out out
cuDevicePrimaryCtxSetFlags_v2 device flags
cuCtxCreate_v2 out flags device
cuCtxDestroy_v2 !peer
cuCtxPushCurrent_v2 context
cuCtxPopCurrent_v2 out
cuCtxSetCurrent context
cuCtxGetCurrent out
cuCtxGetDevice out
cuCtxGetDevice_v2 out context
cuCtxGetFlags out
cuCtxSetFlags flags
cuCtxGetId context out
cuCtxGetApiVersion context out
cuCtxSynchronize
cuCtxSynchronize_v2 context
cuCtxGetLimit out choice
cuCtxSetLimit 9999 4096
cuCtxGetCacheConfig out
cuCtxSetCacheConfig choice
cuCtxGetStreamPriorityRange out out
cuCtxRecordEvent context !event
cuCtxWaitEvent context event
cuCtxDisablePeerAccess peer

cuMemGetInfo_v2 out out
cuMemAlloc_v2 out size
cuMemAllocPitch_v2 out out size 2 4
cuMemAllocManaged out small attach
cuMemAllocHost_v2 out size
cuMemHostAlloc out small flags
cuMemHostRegister_v2 fresh small flags
cuMemFree_v2 !memory
cuMemFreeHost !pinned
cuMemHostUnregister !registered
cuMemGetAddressRange_v2 out out memory
cuMemHostGetDevicePointer_v2 out pinned flags
cuMemHostGetFlags out pinned
cuPointerGetAttribute out choice memory
cuPointerSetAttribute out 6 memory
cuMemPrefetchAsync_v2 managed bytes location flags stream
cuMemAdvise_v2 managed bytes choice location
cuMemRangeGetAttribute out 4 choice managed bytes
cuStreamAttachMemAsync stream managed 0 attach

cuMemcpy memory !memory bytes
cuMemcpyAsync memory !memory bytes stream
cuMemcpyHtoD_v2 memory host bytes
cuMemcpyHtoDAsync_v2 memory host bytes stream
cuMemcpyDtoH_v2 host memory bytes
cuMemcpyDtoHAsync_v2 host memory bytes stream
cuMemcpyDtoD_v2 memory !memory bytes
cuMemcpyDtoDAsync_v2 memory !memory bytes stream
cuMemcpyPeer memory context !memory context bytes
cuMemcpyPeerAsync memory context !memory context bytes stream
cuMemcpy2D_v2 plane
cuMemcpy2DAsync_v2 plane stream
cuMemcpy3D_v2 volume
cuMemcpy3DAsync_v2 volume stream
cuMemsetD8_v2 memory 7 bytes
cuMemsetD32_v2 memory 7 words
cuMemsetD32Async memory 7 words stream
cuMemsetD2D8_v2 memory pitch 7 bytes height
cuMemsetD2D32Async memory pitch 7 words height stream
cuStreamWriteValue32_v2 stream memory 7 flags

cuStreamCreate out flags
cuStreamCreateWithPriority out flags 99
cuStreamDestroy_v2 !stream
cuStreamSynchronize stream
cuStreamQuery stream
cuStreamGetFlags stream out
cuStreamGetPriority stream out
cuStreamGetId stream out
cuStreamGetCtx stream out
cuStreamGetDevice stream out
cuStreamGetAttribute stream choice out
cuStreamCopyAttributes stream stream
cuStreamWaitEvent stream event flags
cuStreamAddCallback stream callback 0 flags
cuLaunchHostFunc stream callback 0
cuStreamIsCapturing stream out
cuStreamEndCapture stream out
cuEventCreate out flags
cuEventDestroy_v2 !event
cuEventRecord !event stream
cuEventRecordWithFlags !event stream flags
cuEventQuery event
cuEventSynchronize event
cuEventElapsedTime_v2 out event event

cuModuleLoad out path
cuModuleLoadData out image
cuModuleUnload !module
cuModuleGetFunction out module name
cuModuleGetFunctionCount out module
cuModuleGetGlobal_v2 out out module variable
cuModuleGetLoadingMode out
cuLibraryLoadData out image 0 0 0 0 0 0
cuLibraryLoadFromFile out path 0 0 0 0 0 0
cuLibraryUnload !library
cuLibraryGetKernel out library name
cuLibraryGetKernelCount out library
cuLibraryGetModule out library
cuLibraryGetGlobal out out library variable
cuLibraryGetManaged out out library variable
cuKernelGetFunction out kernel
cuKernelGetLibrary out kernel
cuKernelGetName out kernel
cuKernelGetAttribute out choice kernel device
cuKernelSetAttribute 8 1024 !kernel device
cuKernelGetParamInfo kernel index out out
cuFuncGetAttribute out choice function
cuFuncSetAttribute !function 8 shared
cuFuncSetCacheConfig function choice
cuFuncGetModule out function
cuFuncGetName out function
cuFuncGetParamInfo function index out out
cuFuncLoad function
cuOccupancyMaxActiveBlocksPerMultiprocessor out function threads 0
cuOccupancyMaxPotentialBlockSize out out function 0 0 0
cuLinkCreate_v2 0 0 0 out
cuLinkDestroy !link

cuLaunchKernel function blocks layers layers threads rows rows shared stream parameters 0
cuLaunchKernelEx config kernel parameters 0
cuLaunchCooperativeKernel function blocks 1 1 threads 1 1 shared stream parameters

cuMemAllocAsync out size stream
cuMemAllocFromPoolAsync out small pool stream
cuMemFreeAsync !pooled stream
cuDeviceGetDefaultMemPool out device
cuDeviceSetMemPool device pool
cuMemPoolCreate out pooling
cuMemPoolDestroy !pool
cuMemPoolTrimTo pool 0
cuMemPoolGetAttribute pool choice out
cuMemPoolSetAccess pool access 1
cuMemGetAllocationGranularity out backing flags
cuMemAddressReserve out granule 0 0 flags
cuMemAddressFree !reserved granule
cuMemCreate out granule backing flags
cuMemRelease !physical
cuMemMap !reserved granule 0 physical flags
cuMemUnmap !mapped granule
cuMemSetAccess mapped granule access 1
cuMemRetainAllocationHandle out mapped

cuArrayCreate_v2 out shape
cuArrayGetDescriptor_v2 out array
cuArrayDestroy !array
cuMemcpyHtoA_v2 array 0 host bytes
cuMemcpyAtoD_v2 memory array 0 bytes
cuTexObjectCreate out resource sampling 0
cuTexObjectGetResourceDesc out texture
cuTexObjectDestroy !texture

cuGraphCreate out flags
cuGraphDestroy !graph
cuGraphClone out graph
cuGraphGetNodes graph 0 out
cuGraphAddEmptyNode out graph 0 0
cuGraphAddKernelNode_v2 out graph 0 0 launching
cuGraphAddMemcpyNode out graph 0 0 volume context
cuGraphAddMemsetNode out graph 0 0 filling context
cuGraphAddEventRecordNode out graph 0 0 event
cuGraphAddChildGraphNode out graph 0 0 !graph
cuGraphNodeGetType node out
cuGraphKernelNodeSetParams_v2 node launching
cuGraphDestroyNode !node
cuGraphInstantiateWithFlags out !graph flags
cuGraphLaunch executable stream
cuGraphUpload executable stream
cuGraphExecUpdate_v2 executable !graph out
cuGraphExecDestroy !executable
)";
