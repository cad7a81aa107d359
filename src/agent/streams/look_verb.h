#pragma once

// This header is the agent's side of `paceline attach`. Each message is a line of JSON:
//
//   The engine says where to search:  {"pids": [...]}, {"slurm_jobs": [...], "slurm_step"}, or {} for all
//                                     of the user's processes
//   The agent lists what it found:    {"host", "jobs": [{"key", "certainty", "first_pid", "name",
//                                     "ranks", "absent_ranks", "world_size", "are_guessed", "offers_ras"}]}
//   The engine chooses, or hangs up:  {"job": INDEX, "node", "seconds", "first_rank", "asks_ras",
//   "covers_job"} The agent sends files as channel.h says, the look first, and then {"done": true}.
namespace paceline::agent {

/// Ends soon after its input does, and has then changed nothing in the job.
void serve_look(int input, int output);

}  // namespace paceline::agent
