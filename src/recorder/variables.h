#pragma once

// How settings reach the recorder. Numbers are decimal.
namespace paceline::recorder {

/// Absolute. Without it the recorder only passes calls on.
inline constexpr const char* kFolderVariable = "PACELINE_TRACE_DIR";
/// 1 keeps every event.
inline constexpr const char* kFullVariable = "PACELINE_TRACE_FULL";
inline constexpr const char* kRingBytesVariable = "PACELINE_TRACE_RING_BYTES";
inline constexpr const char* kSampleHzVariable = "PACELINE_TRACE_SAMPLE_HZ";
inline constexpr const char* kTracerFramesVariable = "PACELINE_TRACE_TRACER_FRAMES";
/// A sum of the three below.
inline constexpr const char* kNcclEventsVariable = "PACELINE_TRACE_NCCL_EVENTS";

inline constexpr int kKernelEvents = 1;
inline constexpr int kProxyEvents = 2;
inline constexpr int kStepEvents = 4;

}  // namespace paceline::recorder
