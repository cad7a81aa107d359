#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "recorder/layout.h"

// This process's trace file. Nothing here is on the hot path.
namespace paceline::recorder {

/// False when it could not be made.
bool create_file(const char* folder);
/// Null before `create_file`, and in a forked child. It guards the thread that asks.
FileStart* file_start();
inline Header& header() { return file_start()->header; }
void raise_flag(HeaderFlag flag);

/// Appends a block of at least `content_size` bytes. Its space is reserved and its pages are in memory, so
/// writing to it neither waits nor fails. Null when there is no room.
BlockHeader* add_block(BlockKind kind, std::uint32_t lane, std::size_t content_size, std::uint64_t first);

/// The block's own `size` cannot be trusted, since it reads as 0 once the file has been cut.
std::size_t size_of(const BlockHeader& block);

template <typename T>
std::span<T> content_of(BlockHeader& block) {
  return {reinterpret_cast<T*>(&block + 1), (size_of(block) - sizeof(BlockHeader)) / sizeof(T)};
}

/// The note holds both texts, one after the other.
void add_note(NoteKind kind, std::uint64_t subject, std::string_view content, std::string_view more = {});

template <typename T>
std::string_view bytes_of(const T* items, std::size_t count = 1) {
  return {reinterpret_cast<const char*>(items), count * sizeof(T)};
}

/// Puts private memory in the place of the file's, so that what still points there does no harm.
void detach_file();
/// For a SIGBUS at `address`: when that is in the file, gives up the page and returns true.
bool survive_fault(const void* address);

/// When this process wrote a file before it called exec, says so in that file.
void note_earlier_image(const char* folder);

/// The number of a text, which is written down the first time. 0 for none, or when there are too many.
std::uint32_t name_number(const char* text);

}  // namespace paceline::recorder
