#pragma once

#include <array>
#include <memory>

#include "logs/job.h"
#include "logs/line_reader.h"

// Every format reads every log, since one job may print several. To add one, write its file and list it here.
namespace paceline::logs {

std::unique_ptr<LineReader> mllog_reader(Job& job);
std::unique_ptr<LineReader> megatron_reader(Job& job);
std::unique_ptr<LineReader> nemo_reader(Job& job);
std::unique_ptr<LineReader> torchtitan_reader(Job& job);
std::unique_ptr<LineReader> nccl_tests_reader(Job& job);
std::unique_ptr<LineReader> osu_reader(Job& job);
std::unique_ptr<LineReader> serving_reader(Job& job);
/// Checkpoint times and peak memory, which trainers print apart from their steps.
std::unique_ptr<LineReader> training_events_reader(Job& job);
std::unique_ptr<LineReader> performance_reader(Job& job);
std::unique_ptr<LineReader> custom_reader(Job& job);

/// The first that finds figures names the log's format.
inline constexpr std::array kFormats = {mllog_reader,      megatron_reader,        nemo_reader,
                                        torchtitan_reader, nccl_tests_reader,      osu_reader,
                                        serving_reader,    training_events_reader, performance_reader,
                                        custom_reader};

}  // namespace paceline::logs
