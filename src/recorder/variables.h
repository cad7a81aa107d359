#pragma once

// How settings reach the recorder. Numbers are decimal.
namespace paceline::recorder {

/// This path is absolute. Without it the recorder only passes calls on.
inline constexpr const char* kFolderVariable = "PACELINE_TRACE_DIR";
/// A value of 1 keeps every event.
inline constexpr const char* kFullVariable = "PACELINE_TRACE_FULL";
inline constexpr const char* kRingBytesVariable = "PACELINE_TRACE_RING_BYTES";
inline constexpr const char* kSampleHzVariable = "PACELINE_TRACE_SAMPLE_HZ";
inline constexpr const char* kTracerFramesVariable = "PACELINE_TRACE_TRACER_FRAMES";
/// Its value is a sum of kKernelEvents, kProxyEvents and kStepEvents.
inline constexpr const char* kNcclEventsVariable = "PACELINE_TRACE_NCCL_EVENTS";

/// Where in the trace's folder the recorder keeps PyTorch's flight recorders.
inline constexpr const char* kGlooDumpFolder = "gloo";
inline constexpr const char* kNcclDumpFolder = "nccl";
/// The key that it adds to NCCL's, and the two values that say whether any unfinished work had started.
inline constexpr const char* kStageKey = "paceline_unfinished_work";
inline constexpr const char* kStartedStage = "started";
inline constexpr const char* kNoneStartedStage = "not started";

inline constexpr int kKernelEvents = 1;
inline constexpr int kProxyEvents = 2;
inline constexpr int kStepEvents = 4;

}  // namespace paceline::recorder
