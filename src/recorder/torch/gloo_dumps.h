#pragma once

// PyTorch's flight recorder lists Gloo's collectives, so a thread keeps a dump of it in
// FOLDER/gloo/rank_N.json while the rank stands still and once it has exited. That is all the evidence there
// is of a PyTorch whose calls cannot be recorded.
namespace paceline::recorder::torch {

/// `address` is in PyTorch's library. Only the first call in a process does anything.
void keep_gloo_dumps(int rank, const void* address);

/// For a process that ends with no time for a last dump. Safe in a signal handler.
void drop_gloo_dump();

}  // namespace paceline::recorder::torch
