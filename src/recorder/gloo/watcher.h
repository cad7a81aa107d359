#pragma once

// Gloo is built into PyTorch and has no C interface to stand in front of. But PyTorch's flight recorder lists
// its collectives, so a thread watches that, and keeps a dump of it in FOLDER/gloo/rank_N.json while the rank
// stands still and once it has exited. A dump is either up to date or absent, because a stale one would blame
// its rank.
namespace paceline::recorder {

/// For a process that ends with no time for a last dump. Safe in a signal handler.
void drop_gloo_dump();

}  // namespace paceline::recorder
